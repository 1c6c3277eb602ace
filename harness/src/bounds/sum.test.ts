import fc from 'fast-check';
import { expect, test } from 'vitest';
import { F32_ARITHMETIC } from '../precision.ts';
import { Stream } from '../random.ts';
import { sum, sumRadius, worstSumRadius } from './sum.ts';

const addInF32 = (terms) => terms.reduce((total, term) => Math.fround(total + term), 0);

test('the cap counts a term that is too small to register by its own size', () => {
  expect(worstSumRadius(Float64Array.of(1, -(2 ** -30)), F32_ARITHMETIC)).toBe(2 * 2 ** -24 + 2 * 2 ** -30);
});

test('the cap holds for any terms, in order and sorted', () => {
  const terms = fc.array(fc.float({ min: -1e6, max: 1e6, noNaN: true }), { maxLength: 200, size: 'max' });
  fc.assert(
    fc.property(terms, (list) => {
      const exact = Float64Array.from(list);
      for (const order of [list, list.toSorted((a, b) => a - b), list.toSorted((a, b) => Math.abs(b) - Math.abs(a))]) {
        expect(Math.abs(addInF32(order) - sum(exact))).toBeLessThanOrEqual(worstSumRadius(exact, F32_ARITHMETIC));
      }
    }),
    { seed: 1, numRuns: 200 },
  );
});

const stream = new Stream('sum');
test.each([
  ['a constant row', () => 0.1],
  ['four repeated values', (i) => [0.1, 0.7, 0.3, 1.9][i % 4]],
  ['one dominant term, then tiny ones', (i) => (i === 0 ? 1 : 2 ** -25)],
  ['random terms', (i) => stream.uniform(i, -1, 1)],
])('R(t) holds on %s', (_, termAt) => {
  const terms = Float64Array.from({ length: 8192 }, (__, i) => Math.fround(termAt(i)));
  expect(Math.abs(addInF32(terms) - sum(terms))).toBeLessThanOrEqual(sumRadius(terms, F32_ARITHMETIC));
});

test('R(t) is far sharper than the cap on random terms', () => {
  const terms = Float64Array.from({ length: 8192 }, (_, i) => stream.uniform(i, -1, 1));
  expect(sumRadius(terms, F32_ARITHMETIC)).toBeLessThan(worstSumRadius(terms, F32_ARITHMETIC) / 100);
});
