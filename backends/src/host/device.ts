import type { BufferId, Device, Program, ProgramId, Variables } from '@opdiff/harness/device';
import { existing } from '../command-queue.ts';
import { KernelDevice, type Memory } from '../kernel-device.ts';
import type { KernelContext } from '../module.ts';
import { HostBuffer } from './buffer.ts';
import type { HostArray, HostModule } from './kernel.ts';
import { HostProgram } from './program.ts';

class HostDevice extends KernelDevice<HostArray, KernelContext> {
  protected readonly tearDown: () => unknown;
  private readonly buffers = new Map<BufferId, HostBuffer>();
  protected readonly memory: Memory = {
    allocate: (id, bytes) => this.buffers.set(id, new HostBuffer(bytes)),
    write: (id, offset, bytes) => this.buffer(id).write(offset, bytes),
    read: (id, offset, length) => this.buffer(id).read(offset, length),
    release: (id) => this.buffers.delete(id),
  };

  constructor(module: HostModule, setupContext: object) {
    super(module, { kind: 'host', adapter: 'host processor', software: false });
    this.tearDown = (): unknown => module.teardown?.(setupContext);
  }

  time(id: ProgramId, runs: number, variables: Variables = {}): Promise<number> {
    return this.request(async () => {
      const program = this.program(id);
      const start = performance.now();
      for (let run = 0; run < runs; run++) await program.run(variables);
      return performance.now() - start;
    });
  }

  timeCopy(bytes: number, runs: number): Promise<number> {
    return this.request(() => {
      // Filled, because pages that were never written are not in memory yet.
      const [source, target] = [1, 2].map((value) => new Uint8Array(bytes).fill(value));
      const start = performance.now();
      for (let run = 0; run < runs; run++) target.set(source);
      return performance.now() - start;
    });
  }

  protected compile(program: Program): Promise<HostProgram> {
    return HostProgram.prepare(program, this.kernels, (id) => this.buffer(id));
  }

  protected destroy(): void {
    this.buffers.clear();
  }

  private buffer(id: BufferId): HostBuffer {
    return existing(this.buffers, id, 'buffer');
  }
}

/** The device of a `host` module, whose kernels work on typed arrays in this process. */
export async function createHostDevice(module: HostModule): Promise<Device> {
  const context = {};
  await module.setup?.(context);
  return new HostDevice(module, context);
}
