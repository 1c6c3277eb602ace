import type { BufferId, Call, Program, Variables } from '@opdiff/harness/device';
import type { ParamValue } from '@opdiff/harness/params';
import { stridesOf } from '@opdiff/harness/view';
import { mapOperands, variableOf } from '../calls.ts';
import type { KernelTable } from '../kernel-table.ts';
import type { KernelContext, KernelObject } from '../module.ts';
import type { HostBuffer } from './buffer.ts';
import { binderOf, type HostArray, type Launch } from './kernel.ts';

type BufferOf = (id: BufferId) => HostBuffer;
type Weights = Exclude<HostArray, Int32Array>;

/** A param of one call that each run sets from the variable of that name. */
interface Slot {
  readonly params: Record<string, ParamValue>;
  readonly name: string;
}

async function contextOf(
  kernel: KernelObject<HostArray, KernelContext>,
  call: Call,
  bufferOf: BufferOf,
): Promise<KernelContext> {
  const strides = mapOperands(call, stridesOf);
  const { w } = call.operands;
  if (kernel.pack === undefined || w === undefined) return { strides };
  const buffer = bufferOf(w.buffer);
  // It gets a copy, so it may repack in place.
  const pack = (): unknown => kernel.pack?.(buffer.arrayOf(w).slice() as Weights, { ...call.params }, { strides });
  return { strides, packed: await buffer.packs.once(kernel, w, pack) };
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return value !== undefined && typeof (value as Partial<PromiseLike<unknown>> | null)?.then === 'function';
}

/** Calls bound to their arrays, which keeps those alive. A run of synchronous kernels allocates nothing. */
export class HostProgram {
  private readonly launches: Launch[] = [];
  private readonly slots: Slot[] = [];

  static async prepare(
    { calls }: Program,
    kernels: KernelTable<HostArray, KernelContext>,
    bufferOf: BufferOf,
  ): Promise<HostProgram> {
    const program = new HostProgram();
    for (const call of calls) {
      const kernel = kernels.find(call);
      const params = { ...call.params };
      const operands = mapOperands(call, (view) => bufferOf(view.buffer).arrayOf(view));
      const context = await contextOf(kernel, call, bufferOf);
      const bind = binderOf(kernel);
      if (bind === undefined) kernels.reads.watch(call, operands, params);
      program.launches.push(
        bind?.(operands, params, context) ?? ((): unknown => kernel.run(operands, params, context)),
      );
      for (const name of call.varying ?? []) program.slots.push({ params, name });
    }
    return program;
  }

  /** Gives a promise only if a kernel does. */
  run(variables: Variables | undefined): Promise<void> | undefined {
    for (let i = 0; i < this.slots.length; i++) {
      const { params, name } = this.slots[i];
      params[name] = variableOf(variables, name);
    }
    return this.runFrom(0);
  }

  private runFrom(first: number): Promise<void> | undefined {
    for (let i = first; i < this.launches.length; i++) {
      const result = this.launches[i]();
      if (isThenable(result)) return this.resumeAfter(result, i + 1);
    }
    return undefined;
  }

  private async resumeAfter(result: PromiseLike<unknown>, next: number): Promise<void> {
    await result;
    await this.runFrom(next);
  }
}
