import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FORMATS } from '../dtype.ts';
import { F32_ARITHMETIC } from '../precision.ts';
import { Stream } from '../random.ts';
import { PairTotals } from './dot-totals.ts';
import { Columns, sumTotals } from './sum-totals.ts';

const SEEDED = { seed: 1, numRuns: 60 };
const total = (terms, of = (t) => t) => [...terms].reduce((sum, t, i) => sum + of(t, i), 0);

const RECIPES = [
  (stream, i) => stream.uniform(i, -1, 1),
  (stream, i) => stream.integer(i, -3, 3),
  (stream, i) => stream.pick(i, [0, 0.1, 0.7]),
  (stream, i) => stream.uniform(2 * i, -1, 1) * 2 ** stream.integer(2 * i + 1, -100, 100),
];
const drawers = fc.tuple(fc.nat(), fc.constantFrom(...RECIPES)).map(([seed, recipe]) => (name, length) => {
  const stream = new Stream(`${seed}/${name}`);
  return Float64Array.from({ length }, (_, i) => recipe(stream, i));
});
const upTo = (max) => fc.integer({ min: 1, max });

function expectNear(got, wanted, allowed) {
  expect(Math.abs(got - wanted)).toBeLessThanOrEqual(allowed);
}

test('the tiled products agree with the plain loop', () => {
  const property = fc.property(drawers, upTo(9), upTo(5), upTo(600), (draw, height, count, cols) => {
    const rows = Array.from({ length: height }, (_, row) => draw(`row ${row}`, cols));
    const vectors = Array.from({ length: count }, (_, v) => draw(`vector ${v}`, cols));
    const tiled = new PairTotals(rows, vectors, 'squares');
    for (const [r, row] of rows.entries()) {
      for (const [v, vector] of vectors.entries()) {
        const terms = row.map((w, i) => w * vector[i]);
        const [sum, size, squares] = [total(terms), total(terms, Math.abs), total(terms, (t) => t * t)];
        const slack = row.every(Number.isInteger) && vector.every(Number.isInteger) ? 0 : 1;
        expectNear(tiled.at(r, v).sum, sum, slack * 1e-14 * size);
        expectNear(tiled.at(r, v).size, size, slack * 5e-6 * size);
        expectNear(tiled.at(r, v).squares, squares, slack * 5e-6 * squares);
      }
    }
  });
  fc.assert(property, SEEDED);
});

test('a NaN or an infinity reaches only its own products', () => {
  const line = (first) => Float64Array.of(first, 1, 1, 1, 1, 1, 1, 1, 1);
  const tiled = new PairTotals([line(Number.NaN), line(2)], [line(1), line(Infinity)], 'squares');
  expect([tiled.at(0, 0).sum, tiled.at(0, 0).size, tiled.at(1, 1).size]).toEqual([Number.NaN, Number.NaN, Infinity]);
  expect(tiled.at(1, 0)).toMatchObject({ sum: 10, size: 10, squares: 12 });
});

function plainSumTotals(terms, roundoff, flushBelow) {
  const reach = Math.max(
    total(terms, (t) => Math.max(t, 0)),
    total(terms, (t) => Math.max(-t, 0)),
  );
  const swings = [1, 4, 32].flatMap((lanes) =>
    Array.from({ length: lanes }, (_, lane) => {
      const running = [0];
      for (let i = lane; i < terms.length; i += lanes) running.push(running.at(-1) + terms[i]);
      return Math.max(...running) - Math.min(...running);
    }),
  );
  const partialSize = Math.sqrt(total(terms, (t) => t * t)) + Math.max(...swings);
  const bins = new Map();
  for (const bin of terms.filter((t) => t !== 0).map((t) => Math.floor(t * (1 / (2 * roundoff * partialSize))))) {
    bins.set(bin, (bins.get(bin) ?? 0) + 1);
  }
  return {
    size: total(terms, Math.abs),
    squares: total(terms, (t) => t * t),
    reach,
    capped: total(terms, (t) => Math.min(Math.abs(t), roundoff * reach)),
    flushable: total(terms, (t) => Math.min(Math.abs(t), flushBelow)),
    nonzeros: total(terms, (t) => Number(Math.abs(t) > 2 ** -160)),
    partialSize,
    correlated: total(bins.values(), (occupants) => occupants ** 2),
  };
}

function expectSumTotals(got, terms, accumulate, flushBelow = 0) {
  const { roundoff } = FORMATS[accumulate];
  const { correlated, ...wanted } = plainSumTotals(terms, roundoff, flushBelow);
  for (const [name, value] of Object.entries(wanted)) expectNear(got[name], value, 1e-13 * value);
  // The bins may go uncounted only where the cap is smaller anyway.
  const mayGain = 3 * Math.sqrt(correlated) * roundoff * wanted.partialSize < 2 * wanted.capped;
  if (flushBelow === 0 && (mayGain || got.correlated < Infinity)) expect(got.correlated).toBe(correlated);
}

test("a sum's totals agree with plain loops", () => {
  const property = fc.property(drawers, upTo(400), fc.constantFrom('f32', 'bf16'), (draw, count, accumulate) => {
    const terms = draw('terms', count);
    expectSumTotals(sumTotals(terms, { ...F32_ARITHMETIC, accumulate }, 'bins'), terms, accumulate);
    const onGpu = { ...F32_ARITHMETIC, accumulate: 'f16', looseF16: true };
    expectSumTotals(sumTotals(terms, onGpu, 'bins'), terms, 'f16', 2 ** -14);
  });
  fc.assert(property, SEEDED);
});

test("a weighted mean's totals agree with plain loops, in each column", () => {
  const property = fc.property(drawers, upTo(5), upTo(200), (draw, width, length) => {
    const values = draw('values', width * length);
    // Every second key, and one past the end, as a sink is.
    const keys = Int32Array.from({ length: Math.ceil(length / 2) + 1 }, (_, j) => 2 * j);
    const [weights, radii, lostBelow] = ['p', 'r', 'lost'].map((name) => draw(name, keys.length).map(Math.abs));
    const columns = new Columns(
      values,
      Int32Array.from({ length: width }, (_, column) => column),
      length,
      width,
    );
    const totals = columns.weigh({ keys, weights, radii, lostBelow }, F32_ARITHMETIC, 'bins');
    for (let column = 0; column < width; column++) {
      const seen = Float64Array.from(keys, (key) => values[key * width + column] ?? 0);
      const terms = seen.map((value, j) => weights[j] * value);
      const mean = total(terms);
      const moves = seen.map((value, j) => radii[j] * Math.abs(value - mean));
      const lost = (value, j) =>
        Math.abs(value) < lostBelow[j] ? Math.min(weights[j] + radii[j], 1) * Math.abs(value) : 0;
      expect(totals.select(column)).toMatchObject({
        mean,
        moved: total(moves),
        movedSquares: total(moves, (move) => move * move),
        furthest: Math.max(...seen.map((value) => Math.abs(value - mean))),
        valueSizes: total(seen, Math.abs),
        flushed: total(seen, lost),
      });
      expectSumTotals(totals, terms, 'f32');
    }
  });
  fc.assert(property, SEEDED);
});
