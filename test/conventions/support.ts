import { check } from '../verdicts/support.ts';

/** Keeps a test cheap: conventions show at any size. */
const MAX_WORK = 20_000;

/** The ordinary run of one op on small cases, with the params of every call that a kernel got. */
export async function checkSmall(op, kernels, options = {}) {
  const met = [];
  const watch = (kernel) => ({
    ...kernel,
    run(operands, params, context) {
      met.push(params);
      return kernel.run(operands, params, context);
    },
  });
  const ops = () => ({ [op]: Array.isArray(kernels) ? kernels.map(watch) : watch(kernels) });
  const outcome = await check(ops, { randomCases: 2, maxWork: MAX_WORK, ...options });
  return { ...outcome, valuesOf: (param) => [...new Set(met.map((params) => params[param]))].sort() };
}
