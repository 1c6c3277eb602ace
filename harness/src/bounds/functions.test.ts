import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { bounded } from '../expected.ts';
import { F32_ARITHMETIC } from '../precision.ts';
import { inverseRootError, productRadius, quotientRadius, sigmoid, sigmoidRadius } from './functions.ts';
import { softmaxWeights, WeightedMeans, weightRadius } from './softmax.ts';
import { sum } from './sum.ts';
import { Columns } from './sum-totals.ts';

const SEEDED = { seed: 1, numRuns: 300 };
const between = (min: number, max: number) => fc.double({ min, max, noNaN: true });

/** A value, its radius, and an end of that interval: where the worst errors are. */
const uncertain = (min: number, max: number, widest: number) =>
  fc
    .tuple(between(min, max), between(0, widest), fc.constantFrom(-1, 1))
    .map(([value, radius, side]) => ({ value, radius, moved: value + side * radius }));

describe('a radius holds wherever its arguments lie within theirs', () => {
  it('for a product and a quotient', () => {
    const property = fc.property(uncertain(-9, 9, 2), uncertain(1, 9, 0.9), (a, b) => {
      expect(Math.abs(Math.fround(a.moved * b.moved) - a.value * b.value)).toBeLessThanOrEqual(
        productRadius(a.value, a.radius, b.value, b.radius) * (1 + 2 ** -23),
      );
      expect(Math.abs(Math.fround(a.moved / b.moved) - a.value / b.value)).toBeLessThanOrEqual(
        quotientRadius(a.value, a.radius, b.value, b.radius) * (1 + 2 ** -23),
      );
    });
    fc.assert(property, SEEDED);
  });

  it('for an inverse root and a sigmoid', () => {
    const property = fc.property(uncertain(1, 9, 0.9), uncertain(-30, 30, 2), (a, x) => {
      expect(Math.abs(Math.sqrt(a.value / a.moved) - 1)).toBeLessThanOrEqual(inverseRootError(a.value, a.radius));
      const byTanh = 0.5 + 0.5 * Math.fround(Math.tanh(x.moved / 2));
      expect(Math.abs(byTanh - sigmoid(x.value))).toBeLessThanOrEqual(sigmoidRadius(x.value, x.radius, F32_ARITHMETIC));
    });
    fc.assert(property, SEEDED);
  });

  it('for a softmax and the mean that it weights, however uncertain the scores are', () => {
    const elements = fc.array(fc.tuple(uncertain(-8, 8, 3), between(-2, 2)), { minLength: 1, maxLength: 6 });
    const property = fc.property(elements, (list) => {
      const scores = Float64Array.from(list, ([{ value }]) => value);
      const softmax = softmaxWeights(
        scores,
        Float64Array.from(list, ([{ radius }]) => radius),
        F32_ARITHMETIC,
      );
      const exponentials = Float64Array.from(list, ([{ moved }]) => Math.exp(moved));
      const moved = exponentials.map((value) => value / sum(exponentials));
      for (const [i, weight] of moved.entries())
        expect(Math.abs(weight - softmax.weights[i])).toBeLessThanOrEqual(weightRadius(softmax, i));

      const values = Float64Array.from(list, ([, value]) => value);
      const terms = values.map((value, i) => value * softmax.weights[i]);
      const error = Math.abs(sum(values.map((value, i) => value * moved[i])) - sum(terms));
      const y = bounded(1);
      const columns = new Columns(values, Int32Array.of(0), values.length, 1);
      new WeightedMeans(F32_ARITHMETIC).write(y, 0, softmax, Int32Array.from(values.keys()), columns);
      expect(error).toBeLessThanOrEqual(y.radius[0]);
    });
    fc.assert(property, SEEDED);
  });
});

describe('a radius', () => {
  it('stays far below one f16 rounding at full precision', () => {
    const softmax = softmaxWeights(Float64Array.of(1, -2, 0.5), new Float64Array(3), F32_ARITHMETIC);
    expect(weightRadius(softmax, 0) / softmax.weights[0]).toBeLessThan(2 ** -17);
    expect(sigmoidRadius(0.5, 0, F32_ARITHMETIC)).toBeLessThan(2 ** -19);
  });

  it('is unbounded where a divisor may be zero, or a declared f16 sum overflows', () => {
    expect(quotientRadius(1, 0, 1, 1)).toBe(Infinity);
    expect(inverseRootError(1, 1)).toBe(Infinity);
    const flat = new Float64Array(70_000);
    expect(weightRadius(softmaxWeights(flat, flat, { ...F32_ARITHMETIC, accumulate: 'f16' }), 0)).toBe(Infinity);
  });
});
