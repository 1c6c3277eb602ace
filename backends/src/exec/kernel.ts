import type { Params } from '@opdiff/harness/params';
import { spanOf } from '@opdiff/harness/view';
import { type ForwardedCall, forwarded, type HostFunction } from '../host/kernel.ts';
import { type Frame, WireError } from '../remote/frame.ts';
import type { Client } from './client.ts';
import type { KeptCopies } from './kept.ts';
import { bytesOfRegion, type Operand, operandsOfCall, Payloads } from './payloads.ts';

/** An output of twice its size, as in f64, is still read, so that the error can name the tensor. */
const SLACK = { factor: 2, bytes: 2 ** 16 };
/** A client's clock runs within the request. This leaves room for one that is coarse, or a little fast. */
const CLOCK_SLACK = { factor: 2, ms: 20 };

/** A kernel of a client, and what the hello has said of both. */
export interface ClientKernel {
  readonly client: Client;
  readonly op: string;
  readonly name: string | undefined;
  readonly packs: boolean;
  readonly guards: boolean;
  readonly hasTimer: boolean;
  readonly copies: KeptCopies | undefined;
}

export function bytesIn({ buffer, byteOffset, byteLength }: ArrayBufferView): Uint8Array {
  return new Uint8Array(buffer, byteOffset, byteLength);
}

/** The inputs that the client says its kernel changed. They come back after the outputs, and are judged like a module's. */
function changedInputs({ header: { changed = [] } }: Frame, operands: readonly Operand[]): Operand[] {
  const named = [changed].flat().map((name) => operands.find((each) => each.name === name && !each.isOutput));
  if (named.includes(undefined)) throw new WireError(`"changed": ${JSON.stringify(changed)}, which must list inputs`);
  return named as Operand[];
}

function deviceMs({ header: { device_ms: given } }: Frame, repeat: number, requestMs: number): number {
  const sent = `${JSON.stringify(given) ?? 'nothing'} for the "device_ms" of "repeat": ${repeat}`;
  // One run may fall within a tick of the clock. More are asked for in order to fill a sample.
  if (typeof given !== 'number' || given < 0 || (given === 0 && repeat > 1)) {
    throw new WireError(`${sent}, which must be a number above 0`);
  }
  if (given > CLOCK_SLACK.factor * requestMs + CLOCK_SLACK.ms) {
    throw new WireError(`${sent}, though the whole request took ${requestMs.toFixed(1)} ms. Give milliseconds`);
  }
  return given;
}

/** One call of a program, which the client runs. */
class ClientCall implements ForwardedCall {
  private readonly kernel: ClientKernel;
  private readonly operands: readonly Operand[];
  private readonly outputs: readonly Operand[];
  private readonly params: Params;

  constructor(kernel: ClientKernel, operands: readonly Operand[], params: Params) {
    this.kernel = kernel;
    this.operands = operands;
    this.outputs = operands.filter(({ isOutput }) => isOutput);
    this.params = params;
  }

  run(): Promise<void> {
    return this.request({ timed: false }, () => {});
  }

  async time(runs: number): Promise<number> {
    const start = performance.now();
    const elapsed = (): number => performance.now() - start;
    if (this.kernel.hasTimer) {
      return this.request({ timed: true, repeat: runs }, (reply) => deviceMs(reply, runs, elapsed()));
    }
    for (let run = 0; run < runs; run++) await this.request({ timed: true }, () => {});
    return elapsed();
  }

  private request<Result>(
    { timed, repeat }: { readonly timed: boolean; readonly repeat?: number },
    resultOf: (reply: Frame) => Result,
  ): Promise<Result> {
    const { client, op, name, packs, copies } = this.kernel;
    const { operands, params } = this;
    const payloads = new Payloads(operands, { copies, packs, timed });
    const tensors = Object.fromEntries(operands.map((each) => [each.name, this.tensorOf(each, payloads)]));
    const outputs = this.outputs.map((output) => output.name);
    return client.request({
      header: { type: 'run', op, kernel: name, params, tensors, outputs, repeat, drop: copies?.takeDropped() },
      payloads: payloads.list,
      limit: operands.reduce((total, { region }) => total + SLACK.factor * (region.end - region.start), SLACK.bytes),
      parse: (reply) => {
        this.store([...this.outputs, ...changedInputs(reply, operands)], reply.payloads);
        payloads.confirm();
        return resultOf(reply);
      },
    });
  }

  private tensorOf(operand: Operand, payloads: Payloads): object {
    const { dtype, shape, offset, rowStride } = operand.view;
    return {
      dtype,
      shape,
      row_stride: shape.length > 1 && rowStride !== shape.at(-1) ? rowStride : undefined,
      offset: this.kernel.guards ? offset : undefined,
      bytes: this.kernel.guards ? spanOf(operand.view) : undefined,
      ...payloads.sourceOf(operand),
    };
  }

  private store(returned: readonly Operand[], payloads: readonly Uint8Array[]): void {
    if (payloads.length !== returned.length) {
      const names = returned.map(({ name }) => name).join(', ');
      throw new WireError(`${payloads.length} payloads, where the outputs (${names}) need one each`);
    }
    for (const [index, { name, view, region }] of returned.entries()) {
      const [{ length }, wanted] = [payloads[index], bytesOfRegion(region).length];
      if (length !== wanted) {
        const size = `${wanted}${this.kernel.guards ? ' with its guard bands' : ''}`;
        throw new WireError(
          `${length} bytes for ${name}, which is ${view.dtype} [${view.shape.join(', ')}] and has ${size}`,
        );
      }
      region.buffer.write(region.start, payloads[index]);
    }
  }
}

/** A host kernel that has the client run the op. It goes by the call alone, so the op needs no spec in this process. */
export function forwardingKernel(kernel: ClientKernel): HostFunction {
  return forwarded(
    (call, bufferOf, params) => new ClientCall(kernel, operandsOfCall(call, bufferOf, kernel.guards), params),
  );
}
