import type { BufferId, Call, Device, ProgramId } from '../device.ts';
import type { DrawnCase } from '../trial/draw.ts';
import { callOf, type Execution, readBack, upload } from '../trial/execute.ts';
import type { PlacedOperand } from '../trial/memory.ts';
import type { Clock, Timing } from './record.ts';
import { runsToFillSample, sample, timingOf, type WarmUp } from './sample.ts';

/** Copies of one case on a device. Calls take them in turn, so that none finds its operands in a cache. */
export class Rotation {
  clock: Clock = 'device';
  private readonly device: Device;
  private readonly buffers: BufferId[] = [];
  private readonly programs: ProgramId[] = [];
  private readonly calls: Call[] = [];
  /** The timed program that has the first copy. */
  private leading: ProgramId | undefined;

  constructor(device: Device) {
    this.device = device;
  }

  async load(drawn: DrawnCase, kernel: string | undefined, copies: number): Promise<void> {
    for (let copy = 0; copy < copies; copy++) {
      const buffers = upload(this.device, drawn);
      this.buffers.push(...buffers.values());
      this.calls.push(callOf(drawn, buffers, kernel));
    }
    await this.drain();
  }

  /** The time of one call. A slow kernel's sample is a batch of the copies, and a fast one's is many rounds of all. */
  async measure(warmUp: WarmUp): Promise<Timing> {
    const first = await this.prepare(this.calls.slice(0, 1));
    const size = Math.min(this.calls.length, runsToFillSample(await this.time(first, 1)));
    const batches: ProgramId[] = [];
    for (let start = 0; start < this.calls.length; start += size) {
      const calls = Array.from({ length: size }, (_, index) => this.calls[(start + index) % this.calls.length]);
      batches.push(await this.prepare(calls));
    }
    [this.leading] = batches;
    let turn = 0;
    const inTurns = async (runs: number): Promise<number> => {
      let total = 0;
      for (let run = 0; run < runs; run++) total += await this.time(batches[turn++ % batches.length], 1);
      return total;
    };
    const { clock } = this;
    const samples = await sample(batches.length > 1 ? inTurns : (runs) => this.time(batches[0], runs), warmUp);
    // The device's clock gave out on the way, and the two clocks' samples do not mix.
    if (this.clock !== clock) return this.measure(warmUp);
    return timingOf(samples.map((milliseconds) => milliseconds / size));
  }

  /** Runs the first copy in the very way that it was timed. */
  async runOnce(): Promise<void> {
    await this.time(this.leading ?? (await this.prepareAgain()), 1);
  }

  /** Gives `runOnce` a new program, which packs the weights as they now are. */
  async prepareAgain(): Promise<ProgramId> {
    this.leading = await this.prepare(this.calls.slice(0, 1));
    return this.leading;
  }

  /** Into the first copy's buffers. */
  write(operands: readonly PlacedOperand[]): void {
    for (const [image, buffer] of this.buffersOf(operands)) this.device.write(buffer, 0, image);
  }

  /** What has become of the first copy, whose buffers were filled with this case. */
  read(drawn: DrawnCase): Promise<Execution> {
    return readBack(this.device, drawn, this.buffersOf(drawn.operands));
  }

  dispose(): void {
    for (const program of this.programs) this.device.discard(program);
    for (const buffer of this.buffers) this.device.release(buffer);
  }

  private buffersOf(operands: readonly PlacedOperand[]): Map<Uint8Array, BufferId> {
    return new Map(operands.map(({ name, image }) => [image, this.calls[0].operands[name].buffer]));
  }

  private async prepare(calls: readonly Call[]): Promise<ProgramId> {
    const program = await this.device.prepare({ calls });
    this.programs.push(program);
    return program;
  }

  private async time(program: ProgramId, runs: number): Promise<number> {
    const own = this.clock === 'device' ? await this.device.time?.(program, runs) : undefined;
    if (own !== undefined) return own;
    this.clock = 'wall';
    const start = performance.now();
    for (let run = 0; run < runs; run++) await this.device.run(program);
    await this.drain();
    return performance.now() - start;
  }

  /** A read waits for all earlier commands. */
  private async drain(): Promise<void> {
    const [{ operands, writes }] = this.calls;
    await this.device.read(operands[writes[0]].buffer, 0, 4);
  }
}
