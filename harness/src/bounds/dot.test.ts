import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { byteLength } from '../dtype.ts';
import { bounded } from '../expected.ts';
import { roundTo } from '../float.ts';
import { F32_ARITHMETIC } from '../precision.ts';
import { seededWeights } from '../quant/sources.ts';
import { Stream } from '../random.ts';
import { tensorOfValues, valuesOf, zeroTensor } from '../tensor.ts';
import { multiplyInto } from './dot.ts';
import { U } from './units.ts';

function product(tensor, x, arithmetic = {}) {
  const y = bounded(1);
  const vectors = [{ values: Float64Array.from(x), at: 0 }];
  multiplyInto(y, { tensor, first: 0, count: 1 }, vectors, { ...F32_ARITHMETIC, ...arithmetic });
  return { value: y.value[0], radius: y.radius[0] };
}

const dot = (w, x, arithmetic) => product(tensorOfValues('f64', [1, w.length], w), x, arithmetic);
const ones = (count) => new Array(count).fill(1);
const draws = (name, count, low) =>
  Array.from({ length: count }, (_, i) => Math.fround(new Stream(name).uniform(i, low, 1)));

function errorInOrder(w, x, accumulate) {
  const round = (value) => roundTo(accumulate, value);
  return Math.abs(w.reduce((sum, value, i) => round(sum + round(value * x[i])), 0) - dot(w, x).value);
}

describe('the radius is zero just where every order is exact', () => {
  test.each([
    ['small integers', [3, -2], [1, 2], {}, true],
    ['a sum that needs 25 bits', [2 ** 24, 1], [1, 1], {}, false],
    ['a total that fits, but a partial sum that does not', [2 ** 24, 1, -(2 ** 24)], ones(3), {}, false],
    ['truncation', [3, -2], [1, 2], { rounding: 'any' }, true],
    ['2,047 in f16', ones(2047), ones(2047), { accumulate: 'f16' }, true],
    ['2,049 in f16', ones(2049), ones(2049), { accumulate: 'f16' }, false],
    ['255 as a bf16 operand', [255], [1], { operands: 'bf16' }, true],
    ['301 as a bf16 operand', [301], [1], { operands: 'bf16' }, false],
    ['a subnormal operand, which may be flushed', [2 ** -130], [2 ** 100], {}, false],
    ['a product that is whole only in f64', [1 / 3], [3], {}, false],
  ])('%s', (_, w, x, arithmetic, isExact) => {
    expect(dot(w, x, arithmetic).radius === 0).toBe(isExact);
  });

  test('8-bit activations spoil small integers, unless the block holds 127', () => {
    // 1 is 42⅓ steps of 3/127.
    expect(dot([1, 1], [1, 3], { operands: 'q8' }).radius).toBeGreaterThan(1 / 127);
    expect(dot([1, 1], [1, 127], { operands: 'q8' }).radius).toBeLessThan(1e-4);
  });

  test('a q4_0 zero point counts, even where the weights are all zero', () => {
    const data = new Uint8Array(18).fill(0x88);
    data.set([0x00, 0x3c]);
    const { value, radius } = product({ dtype: 'q4_0', shape: [1, 32], data }, draws('x', 32, -1));
    expect(value).toBe(0);
    expect(radius).toBeGreaterThan(8 * U);
  });
});

test('the two rules, by hand', () => {
  const w = new Array(100).fill(0).map((_, i) => (i % 2 === 0 ? 0.3 : -0.1));
  expect(dot(w, ones(100)).radius / U).toBeCloseTo(2 * 100 * 15, 6);
  expect(dot(w, ones(100), { independent: true }).radius / U).toBeCloseTo(4 * 10 * (10 + Math.sqrt(5)), 1);
});

test('an f16 accumulator that may overflow allows anything', () => {
  expect(dot([300, 300], [200, 200], { accumulate: 'f16' }).radius).toBe(Infinity);
});

test.each(['f32', 'f16', 'bf16'])('a sum in %s stays inside the radius, whatever its terms', (accumulate) => {
  const value = fc.float({ min: -8, max: 8, noNaN: true });
  const runs = fc.array(fc.tuple(value, value, fc.integer({ min: 1, max: 200 })), { minLength: 1, maxLength: 5 });
  const property = fc.property(runs, (repeats) => {
    const [w, x] = [0, 1].map((side) => repeats.flatMap((run) => new Array(run[2]).fill(run[side])));
    expect(errorInOrder(w, x, accumulate)).toBeLessThanOrEqual(dot(w, x, { accumulate }).radius);
  });
  fc.assert(property, { seed: 1, numRuns: 150 });
});

test.each([
  ['f16', 512],
  ['f16', 4096],
  ['bf16', 128],
  ['bf16', 1024],
])('independent positive terms that stall a %s sum of %i stay inside the radius', (accumulate, count) => {
  const [w, x] = [draws('w', count, 0), draws('x', count, 0)];
  expect(errorInOrder(w, x, accumulate)).toBeLessThan(dot(w, x, { accumulate, independent: true }).radius);
});

const SHAPES = [
  { why: 'odd counts of rows and vectors', rows: 5, cols: 256, tokens: 7 },
  { why: 'more rows than a block holds', rows: 67, cols: 512, tokens: 2 },
  { why: 'more vectors than a block holds', rows: 2, cols: 256, tokens: 259 },
];

describe.each([{}, { independent: true }, { operands: 'q8' }, { valuesOnly: true }])('under %o', (arithmetic) => {
  test.each(SHAPES)('a matrix product agrees with single products: $why', ({ rows, cols, tokens }) => {
    const tensor = zeroTensor('q4_k', [rows + 1, cols]);
    seededWeights(1)(tensor, new Stream('w'));
    const inputs = Array.from({ length: tokens }, (_, t) => Float64Array.from(draws(`x${t}`, cols, -1)));
    const y = bounded(tokens * rows);
    const vectors = inputs.map((values, t) => ({ values, at: t * rows }));
    multiplyInto(y, { tensor, first: 1, count: rows }, vectors, { ...F32_ARITHMETIC, ...arithmetic });
    y.value.forEach((value, at) => {
      const row = { ...tensor, data: tensor.data.subarray(byteLength('q4_k', cols) * (1 + (at % rows))) };
      const x = inputs[Math.floor(at / rows)];
      expect(value).toBeCloseTo(
        valuesOf({ ...row, shape: [cols] }).reduce((sum, w, c) => sum + w * x[c], 0),
        12,
      );
      const { radius } = product(row, x, arithmetic);
      expect(Math.abs(y.radius[at] - radius)).toBeLessThanOrEqual(1e-5 * radius);
    });
  });
});
