import type { Call, View } from '@opdiff/harness/device';
import type { Params } from '@opdiff/harness/params';
import type { BackendModule, KernelContext, KernelFunction } from '../module.ts';
import type { HostArray, HostBuffer } from './buffer.ts';

export type { HostArray };
export type HostOperands = Readonly<Record<string, HostArray | undefined>>;
export type HostFunction = KernelFunction<HostArray, KernelContext> & {
  readonly binder?: Binder;
  readonly forwarder?: Forwarder;
};
export type HostModule = BackendModule<HostArray>;

/** One call, ready to run. An asynchronous kernel returns a promise. */
export type Launch = () => unknown;

/** Does the work that a call needs only once. The launch reads varying params from `params` each time. */
type Binder = (operands: HostOperands, params: Params, context: KernelContext) => Launch;

/** A call that runs in another process. */
export interface ForwardedCall {
  run(): Promise<void>;
  /** Milliseconds for that many runs. */
  time(runs: number): Promise<number>;
}

/** Like a binder, for a kernel that moves buffers and has no use for arrays. */
type Forwarder = (call: Call, bufferOf: (view: View) => HostBuffer, params: Params) => ForwardedCall;

export function forwarded(forwarder: Forwarder): HostFunction {
  const run = (): never => {
    throw new Error('only a host device can run a forwarded kernel');
  };
  return Object.assign(run, { forwarder });
}

/** An ordinary kernel function, which a host device binds once instead of on every run. */
export function bindable(binder: Binder): HostFunction {
  const run: HostFunction = (operands, params, context) => binder(operands, params, context)();
  return Object.assign(run, { binder });
}
