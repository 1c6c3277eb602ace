import { makeCase } from '@opdiff/harness/case';
import { judgeValues } from '@opdiff/harness/compare';
import { erased, FULL_PRECISION, valuesOf } from '@opdiff/harness/spec';
import { drawCase } from '@opdiff/harness/trial/draw';
import { describe, expect, test } from 'vitest';
import { referenceOf } from '../hand-worked.ts';
import { SHORT_CONV } from '../linear/short-conv.ts';
import { GATED_DELTA_RULE } from './gated-delta-rule.ts';

const NONE = Number.NaN;
/** One token that goes on from slot 2, an empty sequence, two tokens from zeros into slot 0, and a padding token. */
const BATCH = { batched: true, tokens: 4, seqs: 3, slots: 4 };
const SEQUENCES = { seq_starts: [0, 1, 1, 3], state_slots: [2, 3, 0], has_state: [1, 0, 0] };
const THIN = { key_heads: 1, value_heads: 1, key_dim: 1, value_dim: 1, scale: 1 };

test('short_conv gives each sequence a window of its own', () => {
  const inputs = { x: [1, 2, 3, NONE], weight: [100, 10, 1], state: [NONE, NONE, 4, 5, 6, 7, 8, 9], ...SEQUENCES };
  const { y, state } = referenceOf(SHORT_CONV, { ...BATCH, channels: 1, width: 3 }, inputs);
  expect(y.slice(0, 3)).toEqual([671, 2, 23]);
  expect(state).toEqual([2, 3, 4, 5, 7, 1, 8, 9]);
});

test('gated_delta_rule gives each sequence a state of its own', () => {
  const [ones, beta, log_decay] = [1, 0.5, 0].map((value) => [value, value, value, NONE]);
  const inputs = { q: ones, k: ones, v: [2, 8, 16, NONE], log_decay, beta, state: [NONE, 5, 6, 7], ...SEQUENCES };
  // Each token moves the state halfway to its value.
  expect(referenceOf(GATED_DELTA_RULE, { ...BATCH, ...THIN }, inputs)).toMatchObject({
    y: [4, 4, 10, expect.anything()],
    state: [10, 5, 4, 7],
  });
});

describe.each([
  ['short_conv', erased(SHORT_CONV), { channels: 2, width: 4 }],
  ['gated_delta_rule', erased(GATED_DELTA_RULE), { ...THIN, key_dim: 3, value_dim: 2 }],
])('a batch of %s', (_name, spec, sizes) => {
  const drawn = drawCase(makeCase(spec, { ...sizes, batched: true, tokens: 18, seqs: 7, split: 'empties' }), 0);
  const [starts, slots, flags] = ['seq_starts', 'state_slots', 'has_state'].map((name) => valuesOf(drawn.inputs[name]));

  test('has poison in the padding and in each slot that nothing goes on from', () => {
    const poisoned = (name) => {
      const values = valuesOf(drawn.inputs[name]);
      const [count] = drawn.inputs[name].shape;
      return Array.from({ length: count }, (_, slice) => values[(slice * values.length) / count] >= 2 ** 14);
    };
    expect(poisoned('x' in drawn.inputs ? 'x' : 'v').indexOf(true)).toBe(12);
    expect(poisoned('state')).toEqual(Array.from({ length: 9 }, (_, slot) => flags[slots.indexOf(slot)] !== 1));
    expect(slots.filter((slot, seq) => slot === seq)).toHaveLength(0);
  });

  test('may give anything for the padding, and only there', () => {
    const { y } = drawn.expected(drawn.arithmetic(FULL_PRECISION, false));
    for (const junk of [NONE, Infinity, 77])
      expect(judgeValues('f32', y.value.slice().fill(junk, 12 * 2 - 1), y).wrong).toBe(1);
  });

  test.each(['f32', 'bf16'] as const)('holds a sequence to the radius that it has alone, in %s', (operands) => {
    const seq = 5;
    const slice = ({ shape, data }, start, end) => {
      const length = data.length / shape[0];
      return { dtype: 'f32', shape: shape.with(0, end - start), data: data.subarray(start * length, end * length) };
    };
    const alone = makeCase(spec, { ...sizes, tokens: starts[seq + 1] - starts[seq] });
    const { state, weight, seq_starts, state_slots, has_state, ...perToken } = drawn.inputs;
    const inputs = {
      ...Object.fromEntries(
        Object.entries(perToken).map(([name, all]) => [name, slice(all, starts[seq], starts[seq + 1])]),
      ),
      state: { ...slice(state, slots[seq], slots[seq] + 1), shape: state.shape.slice(1) },
      weight,
    };
    const arithmetic = drawn.arithmetic({ ...FULL_PRECISION, operands }, false);
    const { radius } = drawn.expected(arithmetic).y;
    expect(radius.subarray(2 * starts[seq], 2 * starts[seq + 1])).toEqual(
      spec.reference(inputs, alone.params, arithmetic).y.radius,
    );
  });
});
