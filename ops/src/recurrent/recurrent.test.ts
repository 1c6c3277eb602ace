import { makeCase } from '@opdiff/harness/case';
import { erased } from '@opdiff/harness/op-spec';
import { FULL_PRECISION } from '@opdiff/harness/precision';
import { drawCase } from '@opdiff/harness/trial/draw';
import { describe, expect, test } from 'vitest';
import { closeTo, referenceOf } from '../hand-worked.ts';
import { OPS } from '../index.ts';

const { delta_gates, gated_delta_rule, kv_compress, hyper_weights } = OPS;
const LN3 = Math.log(3);

function drawnReference(op, params) {
  const drawn = drawCase(makeCase(erased(op), params), 0);
  return () => op.reference(drawn.inputs, drawn.params, drawn.arithmetic(FULL_PRECISION, false));
}

test.each([
  ['log', [Math.LN2, 0]],
  ['negated', [-2, -1]],
])('delta_gates with %s rates', (rate_form, rate) => {
  const inputs = { a: [1, 999], b: [0, LN3], rate, dt_bias: [-1, 1] };
  expect(referenceOf(delta_gates, { tokens: 1, heads: 2, rate_form }, inputs)).toEqual({
    log_decay: closeTo([-2 * Math.LN2, -1000]),
    beta: closeTo([0.5, 0.75]),
  });
});

describe('gated_delta_rule', () => {
  test('decays, corrects, stores and then reads', () => {
    const params = { tokens: 2, key_heads: 1, value_heads: 1, key_dim: 2, value_dim: 2, scale: 2 };
    const inputs = {
      q: [0, 1, 1, 0],
      k: [1, 0, 0.6, 0.8],
      v: [5, 0, 9.2, 3.8],
      log_decay: [-Math.LN2, 0],
      beta: [0.5, 1],
      state: [2, 4, 6, 8],
    };
    // Halved, S is [1 2; 3 4]. δ = (2, −1) makes it [3 1; 3 4]. Then Sᵀk = (4.2, 3.8), so δ = (5, 0).
    expect(referenceOf(gated_delta_rule, params, inputs)).toEqual({
      y: closeTo([6, 8, 12, 2]),
      state: closeTo([6, 1, 7, 4]),
    });
  });

  test.each([
    ['grouped', [2, 2, 3, 3]],
    ['tiled', [2, 3, 2, 3]],
  ])('%s value heads find their query', (head_order, y) => {
    const params = { tokens: 1, key_heads: 2, value_heads: 4, key_dim: 1, value_dim: 1, head_order };
    const [zeros, ones] = [Array(4).fill(0), Array(4).fill(1)];
    const inputs = { q: [2, 3], k: [1, 1], v: ones, log_decay: zeros, beta: ones, state: zeros };
    expect(referenceOf(gated_delta_rule, params, inputs).y).toEqual(y);
  });

  test('over 512 tokens the radius stays a small part of the output, and is the same every time', () => {
    const reference = drawnReference(gated_delta_rule, {
      tokens: 512,
      key_heads: 1,
      value_heads: 1,
      input: 'slow_decay',
    });
    const { y } = reference();
    expect(Math.hypot(...y.radius) / Math.hypot(...y.value)).toBeLessThan(2 ** -11);
    expect(reference().y.radius).toEqual(y.radius);
  });
});

describe('kv_compress', () => {
  const NONE = Number.NaN;

  test('pools a closed block from a ring that wraps, and gives zeros for an open one', () => {
    // Positions 2 and 3 are rows 2 and 0, and get the weights 1 and 3·3.
    const inputs = { values: [20, NONE, 10], logits: [LN3, NONE, 0], ape: [0, LN3], positions: [3, 2] };
    expect(referenceOf(kv_compress, { tokens: 2, rate: 2, width: 1, ring: 3 }, inputs).y).toEqual(closeTo([19, 0]));
  });

  test('overlap adds the first halves of the block before, if there is one', () => {
    const inputs = { values: [4, 5, NONE, 8], logits: [0, 0, NONE, 0], ape: [LN3, 0], positions: [0, 1] };
    const params = { tokens: 2, rate: 1, width: 1, ring: 2, overlap: true };
    expect(referenceOf(kv_compress, params, inputs).y).toEqual(closeTo([5, (3 * 4 + 8) / 4]));
  });
});

describe('hyper_weights', () => {
  test('one round, with an eps that shows', () => {
    const inputs = { mu: [0, LN3, 0, 0, 0, LN3 / 3, 0, 0], base: [0, 0, -LN3, 0, 0, 0, 0, 0], scale: [1, 2, 3] };
    // The rows' softmax plus eps is [0.5 1; 0.75 0.75], whose columns sum to 1.25 and 1.75.
    expect(referenceOf(hyper_weights, { tokens: 1, streams: 2, iterations: 1, eps: 0.25 }, inputs)).toEqual({
      pre: closeTo([0.75, 1]),
      post: closeTo([0.5, 1]),
      mix: closeTo([0.5 / 1.5, 1 / 2, 0.75 / 1.5, 0.75 / 2]),
    });
  });

  test('many rounds reach the doubly stochastic matrix with the same cross ratio', () => {
    const inputs = { mu: [0, 0, 0, 0, 2 * LN3, 0, 0, 0], base: Array(8).fill(0), scale: [1, 1, 1] };
    const { mix } = referenceOf(hyper_weights, { tokens: 1, streams: 2, eps: 1e-14 }, inputs);
    expect(mix).toEqual(closeTo([0.75, 0.25, 0.25, 0.75]));
  });

  test('pre_only has one output', () => {
    const params = { tokens: 1, streams: 1, eps: 0.25, pre_only: true };
    expect(referenceOf(hyper_weights, params, { mu: [2], base: [-1], scale: [0.5] })).toEqual({ pre: [0.75] });
  });

  test("after twenty rounds the radius is still below f16's rounding", () => {
    const { mix } = drawnReference(hyper_weights, { input: 'sharp' })();
    expect(Math.max(...mix.radius.map((radius, i) => radius / mix.value[i]))).toBeLessThan(2 ** -11);
  });
});

describe('in 16 bits', () => {
  /** The radius of each element of an output, as a share of its value. */
  function sharesOf(spec, given, output, precision) {
    const drawn = drawCase(makeCase(spec, given), 0);
    const { value, radius } = drawn.expected(drawn.arithmetic({ ...FULL_PRECISION, ...precision }, false))[output];
    return [...radius].map((allowed, i) => allowed / Math.abs(value[i]));
  }
  const coarse = { operands: 'bf16', accumulate: 'bf16', rounding: 'any' };

  test.each([
    ['integers and orthogonal keys round nothing', { input: 'sweep', tokens: 2, scale: 1 }, 0, 1e-3],
    ['a scale that is no power of two rounds twice', { input: 'lone', tokens: 2, scale: 0.3 }, 2 ** -6, 0.017],
    ['keys that repeat get the whole radius', { input: 'lookup', tokens: 9, scale: 1 }, 0.05, Infinity],
  ])('gated_delta_rule: %s', (_title, given, least, most) => {
    const widest = Math.max(...sharesOf(OPS.gated_delta_rule, given, 'y', coarse));
    expect(widest).toBeGreaterThan(least);
    expect(widest).toBeLessThan(most);
  });

  test("hyper_weights allows for f16's spacing of 2⁻²⁴ around an eps of 10⁻⁶", () => {
    const shares = sharesOf(OPS.hyper_weights, { input: 'held', iterations: 1 }, 'mix', { operands: 'f16' });
    expect(Math.max(...shares)).toBeGreaterThan(2 ** -25 / 1.2e-6);
  });
});
