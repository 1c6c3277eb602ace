import { check } from '../verdicts/support.ts';

const SIZES = [
  'tokens',
  'new_tokens',
  'heads',
  'kv_heads',
  'head_dim',
  'capacity',
  'rows',
  'cols',
  'count',
  'channels',
];
const LARGEST = 20_000;

/** Keeps a test cheap: conventions show at any size. */
const supports = (params) => SIZES.reduce((size, name) => size * (params[name] ?? 1), 1) <= LARGEST || 'too large';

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
  const outcome = await check(ops, { randomCases: 2, ...options }, { supports });
  return { ...outcome, valuesOf: (param) => [...new Set(met.map((params) => params[param]))].sort() };
}
