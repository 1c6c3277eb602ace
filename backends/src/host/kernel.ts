import type { Params } from '@opdiff/harness/params';
import type { BackendModule, KernelContext, KernelFunction } from '../module.ts';

/** f16 and bf16 are held as their bits, and quant types as packed blocks. */
export type HostArray = Float32Array | Int32Array | Uint16Array | Uint8Array;
export type HostOperands = Readonly<Record<string, HostArray | undefined>>;
export type HostFunction = KernelFunction<HostArray, KernelContext> & { readonly binder?: Binder };
export type HostModule = BackendModule<HostArray>;

/** One call, ready to run. An asynchronous kernel returns a promise. */
export type Launch = () => unknown;

/** Does the work that a call needs only once. The launch reads varying params from `params` each time. */
type Binder = (operands: HostOperands, params: Params, context: KernelContext) => Launch;

/** An ordinary kernel function, which a host device binds once instead of on every run. */
export function bindable(binder: Binder): HostFunction {
  const run: HostFunction = (operands, params, context) => binder(operands, params, context)();
  return Object.assign(run, { binder });
}
