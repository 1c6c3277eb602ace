import { makeCase } from '@opdiff/harness/case';
import { erased, F32_ARITHMETIC } from '@opdiff/harness/spec';
import { drawCase } from '@opdiff/harness/trial/draw';
import { expect, test } from 'vitest';
import { referenceOf } from '../hand-worked.ts';
import { OPS } from '../index.ts';
import { ExpertMatmul } from './expert-matmul.ts';

const { matvec, matmul, grouped_matmul, expert_matmul, embedding, weighted_sum, hyper_mix, short_conv } = OPS;
const w = [1, 2, 3, 4, 5, 6];

test('matvec takes rows of w', () => {
  expect(referenceOf(matvec, { rows: 2, cols: 3 }, { w, x: [1, 10, 100] }).y).toEqual([321, 654]);
});

test('matmul gives a row of y for each token', () => {
  const { y } = referenceOf(matmul, { tokens: 2, rows: 3, cols: 2 }, { w, x: [1, 10, -1, 0] });
  expect(y).toEqual([21, 43, 65, -1, -3, -5]);
});

test('grouped_matmul gives each group its own matrix and input', () => {
  const x = [1, 0, 0, 1, 1, 1, 10, 0, 0, 10, 10, 10];
  const { y } = referenceOf(grouped_matmul, { tokens: 2, groups: 3, rows: 1, cols: 2 }, { w, x });
  expect(y).toEqual([1, 4, 11, 10, 40, 110]);
});

test('expert_matmul follows ids, which may repeat or be −1', () => {
  const sizes = { tokens: 2, picks: 2, experts: 3, rows: 2, cols: 1 };
  const ids = [2, 2, -1, 0];
  expect(referenceOf(expert_matmul, sizes, { w, ids, x: [1, 10] }).y).toEqual([5, 6, 5, 6, 0, 0, 10, 20]);
  const ownInputs = referenceOf(expert_matmul, { ...sizes, shared_input: false }, { w, ids, x: [1, 2, 3, 4] });
  expect(ownInputs.y).toEqual([5, 6, 10, 12, 0, 0, 4, 8]);
});

test('expert_matmul finds its expert when the picked ones have more than 2³¹ elements together', () => {
  const [picks, rows, cols] = [32_769, 2, 32_768];
  const ids = new Array(picks).fill(-1).with(-1, 0);
  const inputs = { w: new Array(rows * cols).fill(1).fill(3, cols), x: new Array(cols).fill(1), ids };
  const { y } = referenceOf(expert_matmul, { tokens: 1, picks, experts: 1, rows, cols }, inputs);
  expect(y.slice(-3)).toEqual([0, cols, 3 * cols]);
});

test('a product of quantized experts has the same values and radii when a later step uses it', () => {
  class Negated extends ExpertMatmul {
    override compute(inputs) {
      return super.compute(inputs).neg();
    }
  }
  const { inputs, params } = drawCase(makeCase(erased(expert_matmul), { w_type: 'q4_k', input: 'empty_slots' }), 0);
  const arithmetic = { ...F32_ARITHMETIC, operands: 'q8' };
  const [plain, negated] = [expert_matmul, new Negated()].map((op) => op.reference(inputs, params, arithmetic).y);
  expect(negated).toEqual({ value: plain.value.map((value) => -value), radius: plain.radius });
});

test('embedding copies rows by id', () => {
  expect(referenceOf(embedding, { tokens: 3, rows: 3, cols: 2 }, { w, ids: [2, 0, 2] }).y).toEqual([5, 6, 1, 2, 5, 6]);
});

test("weighted_sum uses each token's own weights", () => {
  const inputs = { x: [1, 2, 3, 4, 5, 6, 7, 8], weights: [1, 10, -1, 0.5] };
  expect(referenceOf(weighted_sum, { tokens: 2, terms: 2, cols: 2 }, inputs).y).toEqual([31, 42, -1.5, -2]);
});

test('hyper_mix reads mix as [from, to]', () => {
  const inputs = { x: [1, 10, 2, 20], branch: [100, 1000], post: [1, 2, 3, 4], mix: [1, 2, 3, 4, 0, 1, 0, 0] };
  expect(referenceOf(hyper_mix, { tokens: 2, streams: 2, cols: 1 }, inputs).y).toEqual([131, 242, 3000, 4002]);
});

test('short_conv puts the oldest row under the first tap, and shifts its state by the tokens', () => {
  const inputs = { weight: [1, 10, 100, 0, 0, -1], state: [1, 2, 3, 4] };
  const run = (x) => referenceOf(short_conv, { tokens: x.length / 2, channels: 2, width: 3 }, { ...inputs, x });
  expect(run([5, 6])).toEqual({ y: [531, -6], state: [3, 4, 5, 6] });
  expect(run([5, 6, 7, 8, 9, 1])).toEqual({ y: [531, -6, 753, -8, 975, -1], state: [7, 8, 9, 1] });
});

test('columns are repaired to whole blocks', () => {
  expect(matvec.repair({ cols: 257, w_type: 'q4_k' })).toEqual({ cols: 512 });
  expect(matvec.repair({ cols: 257, w_type: 'f16' })).toEqual({});
});
