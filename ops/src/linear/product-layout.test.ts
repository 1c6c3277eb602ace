import { makeCase } from '@opdiff/harness/case';
import { erased, F32_ARITHMETIC, valuesOf } from '@opdiff/harness/spec';
import { drawCase } from '@opdiff/harness/trial/draw';
import { expect, test } from 'vitest';
import { referenceOf } from '../hand-worked.ts';
import { OPS } from '../index.ts';

const { matvec, matmul, grouped_matmul, expert_matmul } = OPS;
const w = [1, 2, 3, 4, 5, 6];

test('a bias belongs to the row, and a transposed w is [cols, rows]', () => {
  const params = { rows: 2, cols: 3, has_bias: true, w_transposed: true };
  expect(referenceOf(matvec, params, { w, x: [1, 10, 100], bias: [1000, 2000] }).y).toEqual([1531, 2642]);
});

test('a transposed x is [cols, tokens], and y stays as it is', () => {
  const params = { tokens: 2, rows: 3, cols: 2, has_bias: true, x_transposed: true };
  const { y } = referenceOf(matmul, params, { w, x: [1, -1, 10, 0], bias: [100, 200, 300] });
  expect(y).toEqual([121, 243, 365, 99, 197, 295]);
});

test('neighbouring groups share a matrix, and each has its own bias', () => {
  const params = { tokens: 1, groups: 4, matrices: 2, rows: 1, cols: 3, w_broadcast: true, x_broadcast: true };
  const inputs = { w, x: [1, 10, 100], bias: [1000, 2000, 3000, 4000] };
  expect(referenceOf(grouped_matmul, { ...params, has_bias: true }, inputs).y).toEqual([1321, 2321, 3654, 4654]);
});

test('group-major operands are those of torch.bmm', () => {
  const params = { tokens: 2, groups: 3, rows: 1, cols: 2, group_major: true };
  const y = [1, 10, 4, 40, 11, 110];
  expect(referenceOf(grouped_matmul, params, { w, x: [1, 0, 10, 0, 0, 1, 0, 10, 1, 1, 10, 10] }).y).toEqual(y);
  const x = [1, 10, 0, 0, 0, 0, 1, 10, 1, 10, 1, 10];
  expect(referenceOf(grouped_matmul, { ...params, x_transposed: true }, { w, x }).y).toEqual(y);
});

test("a slot gets its expert's bias, and an empty slot none", () => {
  const params = { tokens: 1, picks: 3, experts: 2, rows: 2, cols: 2, has_bias: true, w_transposed: true };
  const inputs = { w: [...w, 7, 8], ids: [1, -1, 0], x: [1, 10], bias: [100, 200, 300, 400] };
  expect(referenceOf(expert_matmul, params, inputs).y).toEqual([375, 486, 0, 0, 131, 242]);
});

test('a probe has the same terms in any layout', () => {
  const sizes = { tokens: 3, rows: 2, cols: 40, input: 'two_terms', x_transposed: true };
  const x = valuesOf(drawCase(makeCase(erased(matmul), sizes), 0).inputs.x);
  expect([...x.slice(-3)].map(Math.abs)).toEqual([1, 1, 1]);
});

test.each(['f32', 'q4_0'])('a sweep of %s weights stays exact with a bias, in bf16', (w_type) => {
  const given = { rows: 9, cols: 256, w_type, act_type: 'bf16', has_bias: true, input: 'sweep' };
  const { inputs, params } = drawCase(makeCase(erased(matvec), given), 0);
  const { radius } = matvec.reference(inputs, params, { ...F32_ARITHMETIC, operands: 'bf16' }).y;
  expect([...radius]).toEqual(new Array(9).fill(0));
});

test("the product may be rounded to the output's type before a bias cancels it", () => {
  const { inputs, params } = drawCase(
    makeCase(erased(matvec), { rows: 1, cols: 2, act_type: 'bf16', has_bias: true }),
    0,
  );
  inputs.w.data.set([256, 1]);
  // The bits of 1 and of −256.
  inputs.x.data.fill(0x3f80);
  inputs.bias.data.fill(0xc380);
  expect(matvec.reference(inputs, params, F32_ARITHMETIC).y).toEqual({
    value: Float64Array.of(1),
    radius: Float64Array.of(2),
  });
});

test.each([
  [matvec, { w_transposed: true, w_type: 'q4_0' }, /needs a w_type among f32, f16, bf16/],
  [grouped_matmul, { w_broadcast: true, groups: 3, matrices: 2 }, /multiple of matrices/],
])('an impossible layout is refused with its cause', (op, params, message) => {
  expect(() => makeCase(erased(op), params)).toThrow(message);
});
