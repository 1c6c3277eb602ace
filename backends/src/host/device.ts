import type { Call, Device, Program, ProgramId, Variables } from '@opdiff/harness/device';
import { mapRecord } from '@opdiff/harness/helpers';
import type { Params, ParamValue } from '@opdiff/harness/params';
import { stridesOf } from '@opdiff/harness/view';
import { variableOf } from '../calls.ts';
import { type DeviceProgram, KernelDevice } from '../kernel-device.ts';
import type { KernelContext } from '../module.ts';
import { HostBuffer } from './buffer.ts';
import type { ForwardedCall, HostArray, HostFunction, HostModule, Launch } from './kernel.ts';

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return value !== undefined && typeof (value as Partial<PromiseLike<unknown>> | null)?.then === 'function';
}

/** Calls bound to their arrays. A run of synchronous kernels allocates nothing. */
class HostProgram implements DeviceProgram {
  private readonly device: HostDevice;
  private readonly launches: Launch[] = [];
  private readonly forwarded: ForwardedCall[] = [];
  /** The params that each run sets from the variable of that name. */
  private readonly varying: { readonly params: Record<string, ParamValue>; readonly name: string }[] = [];

  constructor(device: HostDevice) {
    this.device = device;
  }

  async prepare({ calls }: Program): Promise<void> {
    for (const call of calls) {
      const params = { ...call.params };
      for (const [name, view] of Object.entries(call.operands)) {
        if (call.writes.includes(name)) this.device.bufferOf(view).isOutput = true;
      }
      for (const name of call.varying ?? []) this.varying.push({ params, name });
      this.launches.push(await this.launchOf(call, params));
    }
  }

  /** Gives a promise only if a kernel does. */
  run(variables: Variables): Promise<void> | undefined {
    this.setVariables(variables);
    return this.runFrom(0);
  }

  /** Milliseconds for that many runs. A single call that runs elsewhere is timed there. */
  async time(runs: number, variables: Variables): Promise<number> {
    if (this.launches.length === 1 && this.forwarded.length === 1) {
      this.setVariables(variables);
      return this.forwarded[0].time(runs);
    }
    const start = performance.now();
    for (let run = 0; run < runs; run++) await this.run(variables);
    return performance.now() - start;
  }

  private async launchOf(call: Call, params: Params): Promise<Launch> {
    const { device } = this;
    const kernel = device.kernels.find(call);
    const { binder, forwarder }: HostFunction = kernel.run;
    if (forwarder !== undefined) {
      const forwarded = forwarder(call, (view) => device.bufferOf(view), params);
      this.forwarded.push(forwarded);
      return () => forwarded.run();
    }
    const operands = mapRecord(call.operands, (view) => device.bufferOf(view).arrayOf(view));
    const strides = mapRecord(call.operands, stridesOf);
    const packed = await device.packed(kernel, call, (w) => kernel.pack?.(w, { ...params }, { strides }));
    const context = { strides, packed };
    if (binder === undefined) device.kernels.reads.watch(call, operands, params);
    return binder?.(operands, params, context) ?? ((): unknown => kernel.run(operands, params, context));
  }

  private setVariables(variables: Variables): void {
    for (let i = 0; i < this.varying.length; i++) {
      const { params, name } = this.varying[i];
      params[name] = variableOf(variables, name);
    }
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
    return this.request(() => (this.program(id) as HostProgram).time(runs, variables));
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
    return new HostBuffer(size);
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
