import { expect, test } from 'vitest';
import { referenceOf } from '../hand-worked.ts';
import { FILTER_LOGITS } from './filter-logits.ts';

const OFF = { rows: 1, temperature: 1, top_k: 0, top_p: 1, min_p: 0 };

// The columns that the logits warpers of transformers 5.17 leave.
test.each([
  [1, 5, 1, 0, [0, 3, 6, 7, 15]],
  [1, 0, 0.7, 0, [0, 6, 7, 15]],
  [1, 0, 1, 0.1, [0, 1, 2, 3, 6, 7, 9, 15]],
  [2, 0, 0.7, 0, [0, 1, 3, 6, 7, 15]],
  [2, 6, 0.7, 0, [0, 6, 7, 15]],
  [2, 0, 0.7, 0.5, [0, 3, 6, 7, 15]],
  [0.5, 9, 0.95, 0.05, [0, 3, 6, 7, 15]],
])(
  'temperature %f, top_k %i, top_p %f and min_p %f keep what transformers keeps',
  (temperature, top_k, top_p, min_p, kept) => {
    const x = Array.from({ length: 16 }, (_, i) => 3 * Math.sin(1.7 * (i + 1) ** 2));
    const { y } = referenceOf(FILTER_LOGITS, { rows: 1, cols: 16, temperature, top_k, top_p, min_p }, { x });
    expect(y).toEqual(x.map((logit, column) => (kept.includes(column) ? logit / temperature : -Infinity)));
  },
);

/** Every set of columns that a kernel may keep, as a string of digits. */
function accepted(x: number[], params: object): string[] {
  const sets = Array.from({ length: 2 ** x.length }, (_, bits) =>
    [...x.keys()].filter((column) => (bits >> column) & 1),
  );
  const isRight = (kept: number[]): boolean => {
    const y = x.map((logit, column) => (kept.includes(column) ? logit : -Infinity));
    return (
      referenceOf(FILTER_LOGITS, { ...OFF, cols: x.length, ...params }, { x }, { got: { y } }).y.join() === y.join()
    );
  };
  return sets.filter(isRight).map((kept) => kept.join(''));
}

const HALVING = [8, 4, 2, 1, 1].map(Math.log);

test.each([
  ['top-k keeps exactly k of distinct logits', [3, 1, 2, 0], { top_k: 2 }, ['02']],
  ['any of the equal logits at the cut, but k at least', [3, 1, 1, 0], { top_k: 2 }, ['01', '02', '012']],
  ['top-p keeps the token that crosses it', HALVING, { top_p: 0.751 }, ['012']],
  ['a running sum at top_p goes either way', HALVING, { top_p: 0.75 }, ['01', '012']],
  ['a probability at min_p goes either way', HALVING, { min_p: 0.25 }, ['01', '012']],
  ['one just below it does not', HALVING, { min_p: 0.2501 }, ['01']],
  ['top-p counts what min-p removes later', HALVING, { top_p: 0.6, min_p: 0.4 }, ['01']],
  ['but not what it has removed', HALVING, { top_p: 0.6, min_p: 0.4, min_p_first: true }, ['0']],
  ['the best token stays', [0, 2, 1], { top_p: 0 }, ['1']],
  ['a top_p of 1 keeps tokens that have no weight', [0, -500], {}, ['01']],
])('%s', (_, x, params, sets) => {
  expect(accepted(x, params)).toEqual(sets);
});

test('−∞ stays −∞, even where top_k has room for it', () => {
  const x = [-Infinity, -5, -Infinity];
  expect(referenceOf(FILTER_LOGITS, { ...OFF, cols: 3, top_k: 2 }, { x }, { got: { y: [0, -5, 0] } }).y).toEqual(x);
});
