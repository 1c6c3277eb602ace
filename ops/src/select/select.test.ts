import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { closeTo, referenceOf } from '../hand-worked.ts';
import { OPS } from '../index.ts';

const { argmax, top_k, expert_route, indexer_scores } = OPS;

describe('argmax', () => {
  const x = [1, 7, 3, 7];
  const judged = (ties, index, scores = x, precision = {}) =>
    referenceOf(argmax, { cols: scores.length, ties }, { x: scores }, { got: { index: [index] }, precision }).index[0];

  test('each row has its own winner, negative or not', () => {
    expect(referenceOf(argmax, { rows: 2, cols: 3 }, { x: [-5, -2, -9, 0, 1, 4] }).index).toEqual([1, 2]);
  });

  test('ties decides among equal scores, and −0 equals +0', () => {
    expect([judged('lowest', 3), judged('highest', 1), judged('any', 1), judged('any', 3)]).toEqual([1, 3, 1, 3]);
    expect(judged('lowest', 1, [-0, 0])).toBe(0);
  });

  test.each([0, 2, -1, 4])('index %i is wrong under any ties', (index) => {
    expect([1, 3]).toContain(judged('any', index));
  });

  test('a subnormal may be flushed, but a small normal score may not', () => {
    expect(judged('lowest', 0, [0, 1e-40])).toBe(0);
    expect(judged('lowest', 0, [0, 1e-37])).toBe(1);
  });

  test('only a declared precision lets a close score win', () => {
    expect(judged('lowest', 0, [1, 1.0001])).toBe(1);
    expect(judged('lowest', 0, [1, 1.0001], { operands: 'f16' })).toBe(0);
    expect(judged('lowest', 0, [1, 1.01], { operands: 'f16' })).toBe(1);
  });

  test('−∞ loses, even to the lowest finite score', () => {
    expect(judged('any', 0, [-Infinity, -3e38])).toBe(1);
  });
});

describe('top_k', () => {
  const judged = (x, indices, ties = 'lowest') =>
    referenceOf(top_k, { cols: x.length, k: indices.length, ties }, { x }, { got: { indices } }).indices;

  test('lengths cut a row short, and slots left over hold −1', () => {
    const inputs = { x: [1, 3, 2, 9, 9, 9, -1, -2, 9], lengths: [3, 0, 1] };
    const { indices } = referenceOf(top_k, { rows: 3, cols: 3, k: 2, has_lengths: true }, inputs);
    expect(indices).toEqual([1, 2, -1, -1, 0, -1]);
  });

  test('any order is right, with empty slots anywhere', () => {
    expect(judged([5, 6], [-1, 0, -1, 1])).toEqual([-1, 0, -1, 1]);
  });

  test('only the wrong slots differ from the nearest answer', () => {
    expect(judged([4, 1, 5, 6], [0, 1, 3])).toEqual([0, 2, 3]);
    expect(judged([4, 1, 5, 6], [3, 3, 0])).toEqual([3, 2, 0]);
    expect(judged([4, 1, 5, 6], [2, -1, 3])).toEqual([2, 0, 3]);
  });

  test('a choice is accepted exactly if every column chosen beats every column left out', () => {
    const contests = fc.array(fc.integer({ min: -1, max: 1 }), { minLength: 1, maxLength: 6 }).chain((x) =>
      fc.record({
        x: fc.constant(x),
        chosen: fc.shuffledSubarray([...x.keys()], { minLength: 1 }),
        ties: fc.constantFrom('lowest', 'highest', 'any'),
      }),
    );
    const property = fc.property(contests, ({ x, chosen, ties }) => {
      const beats = (a, b) => x[a] > x[b] || (x[a] === x[b] && { lowest: a < b, highest: a > b, any: true }[ties]);
      const isRight = chosen.every((a) => x.every((_, b) => chosen.includes(b) || beats(a, b)));
      return (judged(x, chosen, ties).join() === chosen.join()) === isRight;
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});

describe('expert_route', () => {
  // Their scores are 1, 2 and 3.
  const logits = [1, 4, 9].map((square) => Math.log(Math.expm1(square)));
  const params = { tokens: 1, experts: 3, picks: 2, route_scale: 2 };

  test('the bias chooses, but does not weigh', () => {
    expect(referenceOf(expert_route, params, { logits, bias: [1.5, 0, 0] })).toEqual({
      ids: [2, 0],
      weights: closeTo([1.5, 0.5]),
    });
  });

  test("a near-tie may go either way, and the weights follow the kernel's choice", () => {
    const got = { ids: [0, 2] };
    expect(referenceOf(expert_route, params, { logits, bias: [1 - 1e-7, 0, 0] }, { got })).toEqual({
      ids: [0, 2],
      weights: closeTo([0.5, 1.5]),
    });
    expect(referenceOf(expert_route, params, { logits, bias: [0.9999, 0, 0] }, { got }).ids).toEqual([1, 2]);
  });

  test("hashed ids keep the table's order and its repeats", () => {
    const inputs = { logits, table: [0, 0, 0, 1, 0, 1], token_ids: [1] };
    const hashed = { ...params, picks: 3, vocab: 2, routing: 'hashed' };
    expect(referenceOf(expert_route, hashed, inputs, { got: { ids: [0, 1, 1] } })).toEqual({
      ids: [1, 0, 1],
      weights: closeTo([0.8, 0.4, 0.8]),
    });
  });

  test('NaN logits from a broken stage lose, and stop nothing', () => {
    expect(referenceOf(expert_route, params, { logits: [Number.NaN, Number.NaN, 1], bias: [0, 0, 0] }).ids).toEqual([
      2, 0,
    ]);
  });
});

test('indexer_scores rectifies each head before weighting it, and is 0 past the length', () => {
  const inputs = { q: [1, 2, -1, 1], keys: [3, 1, 0, 2, Number.NaN, Number.NaN], weights: [2, -5], lengths: [2] };
  // The heads' products are (5, −2) for the first key and (4, 2) for the second.
  const { scores } = referenceOf(indexer_scores, { tokens: 1, heads: 2, head_dim: 2, entries: 3, scale: 0.5 }, inputs);
  expect(scores).toEqual([5, -1, 0]);
});
