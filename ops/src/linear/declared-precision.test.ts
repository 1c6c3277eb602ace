import { repairedCase, workOf } from '@opdiff/harness/case';
import { judgeOutput } from '@opdiff/harness/compare';
import { FULL_PRECISION } from '@opdiff/harness/precision';
import { mapValues, tensorOfValues, valuesOf } from '@opdiff/harness/tensor';
import { drawCase } from '@opdiff/harness/trial/draw';
import { describe, expect, test } from 'vitest';
import { Matvec } from './matvec.ts';
import { matvecVariants } from './products.honest.ts';

const spec = new Matvec();
const NARROW = matvecVariants.filter(
  ({ precision, accepts }) => !accepts && (precision?.operands || precision?.accumulate),
);

function namedCases(w_type) {
  const rows = spec.cases.filter((row) => (row.w_type ?? w_type) === w_type);
  const cases = rows.flatMap((row) => repairedCase(spec, { ...row, w_type }) ?? []);
  return cases.filter((testCase) => workOf(testCase) < 40_000).map((testCase) => drawCase(testCase, 0));
}

/** Whether the variant fails the case when it declares `precision`, and sees x through `misread`. */
function fails(variant, precision, drawn, misread = (x, col) => x[col]) {
  const { x } = drawn.inputs;
  const { y } = variant.compute(
    { ...drawn.inputs, x: mapValues(x, (_, col) => misread(valuesOf(x), col)) },
    drawn.params,
  );
  const expected = drawn.expected(drawn.arithmetic({ ...FULL_PRECISION, ...precision }, false));
  return judgeOutput(tensorOfValues('f32', [y.length], y), expected.y).wrong > 0;
}

const lastDropped = (x, col) => (col === x.length - 1 ? 0 : x[col]);
const neighboursSwapped = (x, col) => x[Math.min(col ^ 1, x.length - 1)];

describe.each(['f32', 'q4_0', 'q8_0', 'q4_k', 'q6_k'])('with %s weights', (w_type) => {
  const cases = namedCases(w_type);
  const long = cases.filter(({ params }) => params.cols >= 768);

  test.each(NARROW)('$name fails undeclared; declared it passes long rows, but not with a mistake', (variant) => {
    const { precision } = variant;
    expect(cases.some((drawn) => fails(variant, {}, drawn))).toBe(true);
    const probes = long.filter(({ params }) => ['sparse', 'full_scale', 'two_terms'].includes(params.input));
    expect(probes.filter((drawn) => fails(variant, precision, drawn)).map(({ id }) => id)).toEqual([]);
    expect(probes.some((drawn) => fails(variant, precision, drawn, lastDropped))).toBe(true);
    expect(probes.some((drawn) => fails(variant, precision, drawn, neighboursSwapped))).toBe(true);
  });
});

test.each([
  ['sparse', { operands: 'f16', accumulate: 'f16' }],
  ['sparse', { operands: 'bf16', accumulate: 'bf16' }],
  ['full_scale', { operands: 'q8', accumulate: 'f16' }],
])('under the %s probe and %o, dropping any one of 1,025 columns shows', (input, precision) => {
  const drawn = namedCases('f32').find(({ params }) => params.input === input && params.cols === 1025);
  const { radius } = drawn.expected(drawn.arithmetic({ ...FULL_PRECISION, ...precision }, false)).y;
  const [w, x] = [drawn.inputs.w, drawn.inputs.x].map(valuesOf);
  const shows = (col) => radius.some((allowed, row) => Math.abs(w[row * 1025 + col] * x[col]) > 2 * allowed);
  expect([...x.keys()].filter((col) => !shows(col))).toEqual([]);
});
