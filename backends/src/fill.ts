import { FILLED_KERNEL } from '@opdiff/harness/device';
import { kernelsOf } from './kernel-table.ts';
import type { BackendModule, KernelObject } from './module.ts';

/** A module's kernels for one op, each with the module's declarations as its own. */
function standaloneKernels<Operand, Context>(
  module: BackendModule<Operand, Context, never>,
  op: string,
): KernelObject<Operand, Context>[] {
  const kernels = Object.hasOwn(module.ops, op) ? kernelsOf(module.ops[op]) : [];
  return kernels.map((kernel) => {
    const declarations: Partial<KernelObject<Operand, Context>> = {
      accepts: { ...module.accepts, ...kernel.accepts },
      ownConventions: Object.keys(kernel.accepts ?? {}),
      precision: kernel.precision ?? module.precision,
      supports(params) {
        const verdict = module.supports === undefined || module.supports(params, op);
        return verdict === true && kernel.supports !== undefined ? kernel.supports(params, op) : verdict;
      },
    };
    return Object.assign(Object.create(kernel), declarations);
  });
}

/** Puts the built-in kernel, named `FILLED_KERNEL`, behind the module's own for every op, to take what they do not. */
export function fillModule<Operand, Context, Setup>(
  module: BackendModule<Operand, Context, Setup>,
  builtIn: BackendModule<Operand, Context, Setup>,
): BackendModule<Operand, Context, Setup> {
  const opNames = new Set([...Object.keys(module.ops), ...Object.keys(builtIn.ops)]);
  const ops = [...opNames].map((op) => {
    const fillers = standaloneKernels(builtIn, op).map((kernel) => Object.assign(kernel, { name: FILLED_KERNEL }));
    return [op, [...standaloneKernels(module, op), ...fillers]];
  });
  return {
    name: module.name,
    kind: module.kind,
    features: module.features,
    async setup(context) {
      await builtIn.setup?.(context);
      await module.setup?.(context);
    },
    async teardown(context) {
      await module.teardown?.(context);
      await builtIn.teardown?.(context);
    },
    ops: Object.fromEntries(ops),
  };
}
