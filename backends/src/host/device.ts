import type { Device, Program, ProgramId, Variables, View } from '@opdiff/harness/device';
import { mapRecord } from '@opdiff/harness/helpers';
import type { ParamValue } from '@opdiff/harness/params';
import { typedView } from '@opdiff/harness/tensor';
import { spanOf, stridesOf } from '@opdiff/harness/view';
import { variableOf } from '../calls.ts';
import { type DeviceBuffer, type DeviceProgram, KernelDevice } from '../kernel-device.ts';
import type { KernelContext } from '../module.ts';
import type { HostArray, HostFunction, HostModule, Launch } from './kernel.ts';

interface HostBuffer extends DeviceBuffer {
  arrayOf(view: View): HostArray;
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return value !== undefined && typeof (value as Partial<PromiseLike<unknown>> | null)?.then === 'function';
}

/** Calls bound to their arrays. A run of synchronous kernels allocates nothing. */
class HostProgram implements DeviceProgram {
  private readonly device: HostDevice;
  private readonly launches: Launch[] = [];
  /** The params that each run sets from the variable of that name. */
  private readonly varying: { readonly params: Record<string, ParamValue>; readonly name: string }[] = [];

  constructor(device: HostDevice) {
    this.device = device;
  }

  async prepare({ calls }: Program): Promise<void> {
    const { device } = this;
    for (const call of calls) {
      const kernel = device.kernels.find(call);
      const params = { ...call.params };
      const operands = mapRecord(call.operands, (view) => device.bufferOf(view).arrayOf(view));
      const strides = mapRecord(call.operands, stridesOf);
      const packed = await device.packed(kernel, call, (w) => kernel.pack?.(w, { ...params }, { strides }));
      const context = { strides, packed };
      const { binder }: HostFunction = kernel.run;
      if (binder === undefined) device.kernels.reads.watch(call, operands, params);
      this.launches.push(binder?.(operands, params, context) ?? ((): unknown => kernel.run(operands, params, context)));
      for (const name of call.varying ?? []) this.varying.push({ params, name });
    }
  }

  /** Gives a promise only if a kernel does. */
  run(variables: Variables): Promise<void> | undefined {
    for (let i = 0; i < this.varying.length; i++) {
      const { params, name } = this.varying[i];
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

class HostDevice extends KernelDevice<HostArray, KernelContext, HostBuffer> {
  protected readonly tearDown: () => unknown;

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

  protected newBuffer(size: number): HostBuffer {
    const memory = new Uint8Array(size);
    return {
      write: (offset, bytes) => memory.set(bytes, offset),
      read: (offset, length) => memory.slice(offset, offset + length),
      arrayOf: (view) => typedView(view.dtype, memory.subarray(view.offset, view.offset + spanOf(view))) as HostArray,
    };
  }

  protected newProgram(): HostProgram {
    return new HostProgram(this);
  }
}

/** The device of a `host` module, whose kernels work on typed arrays in this process. */
export async function createHostDevice(module: HostModule): Promise<Device> {
  const context = {};
  await module.setup?.(context);
  return new HostDevice(module, context);
}
