import type { Call, Variables } from '@opdiff/harness/device';
import { typedView } from '@opdiff/harness/tensor';
import { spanOf, stridesOf } from '@opdiff/harness/view';
import { mapOperands, paramsOfRun } from '../calls.ts';
import type { ReadWatcher } from '../read-watcher.ts';
import type { GpuState } from './machine.ts';
import type { WebGpuContext, WebGpuKernel } from './module.ts';
import type { GpuOperand } from './widener.ts';

/** A call of a user's kernel, which encodes its work afresh on each run. */
export class UserCall {
  private readonly machine: GpuState;
  private readonly kernel: WebGpuKernel;
  private readonly call: Call;
  private readonly operands: Readonly<Record<string, GpuOperand>>;
  private readonly strides: WebGpuContext['strides'];
  private readonly widened: readonly GpuOperand[];
  private readonly reads: ReadWatcher;
  private packed: unknown;

  constructor(machine: GpuState, kernel: WebGpuKernel, call: Call, widen: boolean, reads: ReadWatcher) {
    this.reads = reads;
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
    const { buffers } = this.machine;
    this.packed = await buffers.packsOf(view.buffer).once(kernel, view, async () => {
      const bytes = await buffers.read(view.buffer, view.offset, this.operands.w.size);
      const weights = typedView(view.dtype, bytes.subarray(0, spanOf(view))) as Float32Array | Uint16Array | Uint8Array;
      return this.withContext((context) => kernel.pack?.(weights, call.params, context));
    });
  }

  async run(variables: Variables): Promise<void> {
    const { widener } = this.machine;
    const params = paramsOfRun(this.call, variables);
    this.reads.watch(this.call, this.operands, params);
    widener.outputs = this.widened;
    try {
      await this.withContext((context) => this.kernel.run(this.operands, params, context));
    } finally {
      widener.outputs = [];
    }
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
