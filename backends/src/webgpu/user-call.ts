import type { Call, Variables, View } from '@opdiff/harness/device';
import type { Params } from '@opdiff/harness/params';
import { typedView } from '@opdiff/harness/tensor';
import { spanOf, stridesOf } from '@opdiff/harness/view';
import type { Machine } from './machine.ts';
import type { WebGpuContext, WebGpuKernel } from './module.ts';
import type { GpuOperand } from './widener.ts';

function mapOperands<T>({ operands }: Call, change: (view: View) => T): Record<string, T> {
  return Object.fromEntries(Object.entries(operands).map(([name, view]) => [name, change(view)]));
}

export function variableOf(variables: Variables, name: string): number {
  const value = variables[name];
  if (value === undefined) throw new Error(`the program needs the variable ${name}`);
  return value;
}

/** A call of a user's kernel, which encodes its work afresh on each run. */
export class UserCall {
  private readonly machine: Machine;
  private readonly kernel: WebGpuKernel;
  private readonly call: Call;
  private readonly operands: Readonly<Record<string, GpuOperand>>;
  private readonly strides: WebGpuContext['strides'];
  private readonly widened: readonly GpuOperand[];
  private packed: unknown;

  constructor(machine: Machine, kernel: WebGpuKernel, call: Call, widen: boolean) {
    this.machine = machine;
    this.kernel = kernel;
    this.call = call;
    this.operands = mapOperands(call, (view) => machine.buffers.operand(view));
    this.strides = mapOperands(call, stridesOf);
    this.widened = widen ? call.writes.flatMap((name) => this.operands[name] ?? []) : [];
  }

  async pack(): Promise<void> {
    const { kernel, call } = this;
    const view = call.operands.w;
    if (kernel.pack === undefined || view === undefined) return;
    const known = this.machine.buffers.packedBy(kernel, view.buffer);
    const key = JSON.stringify(view);
    if (!known.has(key)) {
      const bytes = await this.machine.buffers.read(view.buffer, view.offset, this.operands.w.size);
      const weights = typedView(view.dtype, bytes.subarray(0, spanOf(view))) as Float32Array | Uint16Array | Uint8Array;
      known.set(key, await this.withContext((context) => kernel.pack?.(weights, call.params, context)));
    }
    this.packed = known.get(key);
  }

  async run(variables: Variables): Promise<void> {
    const { widener } = this.machine;
    const params = this.paramsWith(variables);
    widener.outputs = this.widened;
    try {
      await this.withContext((context) => this.kernel.run(this.operands, params, context));
    } finally {
      widener.outputs = [];
    }
  }

  private paramsWith(variables: Variables): Params {
    const { params, varying = [] } = this.call;
    return { ...params, ...Object.fromEntries(varying.map((name) => [name, variableOf(variables, name)])) };
  }

  /** Each call is a submission of its own, since a kernel may write the same uniform buffer on every call. */
  private async withContext(work: (context: WebGpuContext) => unknown): Promise<unknown> {
    const { device, commands } = this.machine;
    commands.submit();
    const encoder = device.createCommandEncoder();
    const finish = encoder.finish.bind(encoder);
    let finishedByKernel = false;
    encoder.finish = (descriptor) => {
      finishedByKernel = true;
      return finish(descriptor);
    };
    const result = await work({ device, encoder, strides: this.strides, packed: this.packed });
    if (!finishedByKernel) device.queue.submit([finish()]);
    return result;
  }
}
