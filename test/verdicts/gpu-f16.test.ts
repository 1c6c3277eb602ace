import { parseCase } from '@opdiff/harness/case-id';
import { FULL_PRECISION } from '@opdiff/harness/precision';
import { honestVariantsOf } from '@opdiff/harness/simulate/honest';
import { checkHonest } from '@opdiff/harness/simulate/score';
import { valuesOf } from '@opdiff/harness/tensor';
import { drawCase } from '@opdiff/harness/trial/draw';
import { ALL_OPS } from '@opdiff/ops/index';
import { expect, test } from 'vitest';

const FULL = process.env.OPDIFF_FULL === '1';

/** To the f16 on one side, with subnormals flushed. */
function narrowed(value: number, toWhole: (steps: number) => number): number {
  if (!Number.isFinite(value)) return value;
  if (Math.abs(value) < 2 ** -14) return 0;
  const step = 2 ** (Math.floor(Math.log2(Math.abs(value))) - 10);
  return Math.sign(value) * toWhole(Math.abs(value) / step) * step;
}

/** An honest variant, on these operands as WGSL may convert them. */
function narrowing(plain, operands: string[], toWhole: (steps: number) => number) {
  const narrow = (tensor) => ({ ...tensor, dtype: 'f64', data: valuesOf(tensor).map((x) => narrowed(x, toWhole)) });
  const compute = (inputs, params) =>
    plain.compute({ ...inputs, ...Object.fromEntries(operands.map((name) => [name, narrow(inputs[name])])) }, params);
  // To convert a whole pool of states would change the slots that are not in use.
  const accepts = operands.includes('state') ? { batched: [false] } : plain.accepts;
  return { ...plain, name: toWhole.name, precision: { operands: 'f16' }, gpu: true, accepts, compute };
}

test.each([
  ['matmul', ['x']],
  ['rope', ['x']],
  ['rms_norm', ['x']],
  ['sparse_attention', ['q', 'kv']],
  ['elementwise', ['a', 'b']],
  ['top_k', ['x']],
  ['gated_delta_rule', ['q', 'k', 'v', 'state']],
  ['lfm2_conv_block', ['x']],
])('%s on a GPU may take %j to either f16 neighbour, and flush them', async (op, operands) => {
  const spec = ALL_OPS.find(({ name }) => name === op);
  const [plain] = await honestVariantsOf(spec);
  const variants = [Math.floor, Math.ceil].map((toWhole) => narrowing(plain, operands, toWhole));
  const scores = await checkHonest(spec, variants, { level: FULL ? 'default' : 'quick', maxWork: 2 ** 12 });
  expect(scores.flatMap(({ falseAlarms }) => falseAlarms)).toEqual([]);
  expect(scores.filter(({ cases, skips }) => skips * 2 >= cases)).toEqual([]);
});

/** The radius of one product w·x. */
function radiusOf(w: number, x: number, precision: object, gpu: boolean): number {
  const drawn = drawCase(parseCase('matvec:rows=1,cols=1', ALL_OPS), 0);
  drawn.inputs.w.data[0] = w;
  drawn.inputs.x.data[0] = x;
  // A GPU and a host share the cache of references.
  drawn.expected(drawn.arithmetic({ ...FULL_PRECISION, ...precision }, !gpu));
  return drawn.expected(drawn.arithmetic({ ...FULL_PRECISION, ...precision }, gpu)).y.radius[0];
}

test('two f16 operands cost half an ulp each on a host, and a whole one on a GPU', () => {
  expect(radiusOf(1.1, 1.3, { operands: 'f16' }, false) / (1.1 * 1.3 * 2 ** -10)).toBeCloseTo(1, 2);
  expect(radiusOf(1.1, 1.3, { operands: 'f16' }, true) / (1.1 * 1.3 * 2 ** -9)).toBeCloseTo(1, 2);
});

test.each(['f16', 'q8'])('with %s operands, a GPU may lose an f16 subnormal and a host may not', (operands) => {
  expect(radiusOf(1.1, 5e-5, { operands }, true)).toBeGreaterThan(1.1 * 5e-5);
  expect(radiusOf(1.1, 5e-5, { operands }, false)).toBeLessThan(5e-6);
  expect(radiusOf(1.1, 0.01, { operands }, true)).toBeLessThan(1e-4);
});
