import { completeParams } from '@opdiff/harness/case';
import { F32_ARITHMETIC, tensorOfBytes, tensorOfValues, valuesOf, zeroTensor } from '@opdiff/harness/spec';
import { judge } from '@opdiff/harness/trial/judge';
import { describe, expect, test } from 'vitest';
import { closeTo, referenceOf } from '../hand-worked.ts';
import { OPS } from '../index.ts';

const { quantize, kv_cache_append_token_major: append, paged_kv_write } = OPS;

const decoded = (dtype, count, hex) => [...valuesOf(tensorOfBytes(dtype, [count], Buffer.from(hex, 'hex')))];
/** Adding zero makes −0 and 0 alike. */
const unsigned = (values) => values.map((value) => value + 0);

describe('against outside software', () => {
  test.each([
    ['q8_0', 'c028bf4de5730ca432ca59f17f17af3ed664fc9423bb49e17008a02ec655ed7b13ab'],
    ['q4_0', 'b7b88cf36ac137ae158be259c0379d047bd2'],
  ])("%s is the block of ggml's reference quantizer", (to_type, hex) => {
    const x = Array.from({ length: 32 }, (_, i) => Math.fround((((i * 37 + 11) % 64) - 28) / 7));
    const { y } = referenceOf(quantize, { rows: 1, cols: 32, to_type }, { x });
    expect(unsigned(y)).toEqual(unsigned(decoded(to_type, 32, hex)));
  });

  const x = [3, -1.1, 0.37, 2.9, -0.013, 7e-5, -1e-5, 2e-9];

  test.each([
    ['fp8_e4m3', 448, '7ef2667ec0058100'],
    ['fp8_e5m2', 57_344, '7bf56f7bdc3db203'],
  ])("%s codes are PyTorch's casts of x / s", (to_type, top, hex) => {
    const outputs = referenceOf(quantize, { rows: 1, cols: 8, to_type }, { x });
    expect(outputs).toEqual({ y_scale: [3 / top], y: decoded(to_type, 8, hex) });
  });

  test.each([
    ['fp8_e4m3', 0.001, '7efe7c7ed5198500'],
    ['fp8_e5m2', 3e-5, '7bf8727bdf41b504'],
  ])("a cache in %s holds PyTorch's casts, after a clamp", (cache_type, scale, hex) => {
    const params = { kv_heads: 1, head_dim: 8, capacity: 1, cache_len: 0, new_tokens: 1, cache_type };
    const inputs = { cache_k: x, cache_v: x, new_k: x, new_v: x, k_scale: [scale], v_scale: [1] };
    expect(referenceOf(append, params, inputs).cache_k).toEqual(decoded(cache_type, 8, hex));
  });
});

test('each scaling has its own groups, with partial ones at the edges, and a floor', () => {
  const x = [1, -2, 3, 4, 0, -6, 0, 0, 9].map((value) => 448 * value);
  const scalesBy = (params) => referenceOf(quantize, { rows: 3, cols: 3, amax_floor: 224, ...params }, { x }).y_scale;
  expect(scalesBy({ scaling: 'tensor' })).toEqual([9]);
  expect(scalesBy({ scaling: 'row' })).toEqual([3, 6, 9]);
  expect(scalesBy({ scaling: 'group', group_size: 2 })).toEqual([2, 3, 4, 6, 0.5, 9]);
  expect(scalesBy({ scaling: 'block', group_size: 2 })).toEqual(closeTo([4, 6, 0.5, 9]));
  expect(scalesBy({ scaling: 'group', group_size: 2, scale_type: 'ue8m0' })).toEqual([2, 4, 4, 8, 0.5, 16]);
});

describe('the verdict', () => {
  function passes(given, x, got, arithmetic = {}) {
    const params = completeParams(quantize, { rows: 1, cols: x.length, ...given });
    const inputs = { x: tensorOfValues('f32', [1, x.length], x) };
    return judge(got, quantize.nearestAnswer(got, inputs, params, { ...F32_ARITHMETIC, ...arithmetic })).wrong === 0;
  }
  const padded = (values) => [...values, ...new Array(32 - values.length).fill(0)];

  /** The first codes of a block, whose scale is the f16 with these bits. */
  function block(to_type, scaleBits, codes) {
    const y = zeroTensor(to_type, [1, 32]);
    const bytes = to_type === 'q8_0' ? codes : padded(codes).map((code) => 0x88 + code);
    y.data.set([scaleBits, scaleBits >> 8, ...bytes].slice(0, y.data.length));
    return { y };
  }
  const ONE = 0x3c00;
  const q8 = (x, scaleBits, codes, arithmetic?) =>
    passes({ to_type: 'q8_0' }, padded(x), block('q8_0', scaleBits, codes), arithmetic);
  const q4 = (x, scaleBits, codes) => passes({ to_type: 'q4_0' }, padded(x), block('q4_0', scaleBits, codes));
  const fp8 = (x, scale_type, scale, codes) =>
    passes({ scale_type }, x, {
      y_scale: tensorOfValues(scale_type, [1, 1], [scale]),
      y: tensorOfValues('fp8_e4m3', [1, x.length], codes),
    });

  test('takes either code at a tie, and only there', () => {
    expect([1, 2, 3, 4].map((code) => q8([127, 2.5], ONE, [127, code]))).toEqual([false, true, true, false]);
    expect([2, 3].map((code) => q8([127, 2.50001], ONE, [127, code]))).toEqual([false, true]);
    expect([16, 18].map((code) => fp8([448, 17], 'f32', 1, [448, code]))).toEqual([true, true]);
    expect([16, 18].map((code) => fp8([448, 17.0001], 'f32', 1, [448, code]))).toEqual([false, true]);
  });

  test('widens a tie by the declared rounding', () => {
    const inBf16 = (value) => q8([127, value], ONE, [127, 2], { operands: 'bf16' });
    expect([2.505, 2.55].map(inBf16)).toEqual([true, false]);
  });

  test("takes a block's other f16 scale at a tie, or on a GPU", () => {
    const scales = [ONE - 1, ONE, ONE + 1];
    const under = (peak, arithmetic?) => scales.map((bits) => q8([127 * peak], bits, [127], arithmetic));
    expect(under(1 + 2 ** -11)).toEqual([false, true, true]);
    expect(under(1 + 2 ** -12)).toEqual([false, true, false]);
    expect(under(1 + 2 ** -12, { looseF16: true })).toEqual([false, true, true]);
  });

  test("takes either sign for q4_0's scale only where two signs tie", () => {
    const ways = (x) => [q4(x, 0x8000 + ONE, [-8, 7, -3]), q4(x, ONE, [7, -8, 3])];
    expect(ways([8, -8, 3])).toEqual([true, true]);
    expect(ways([8, -7.999, 3])).toEqual([true, false]);
  });

  test('takes the next power of two only at a boundary, and with its own codes', () => {
    const ways = (peak) => [
      fp8([peak], 'ue8m0', 1, [448]),
      fp8([peak], 'ue8m0', 2, [224]),
      fp8([peak], 'ue8m0', 2, [448]),
    ];
    expect(ways(448)).toEqual([true, true, false]);
    expect(ways(447.99)).toEqual([true, false, false]);
    expect(ways(448.01)).toEqual([false, true, false]);
  });
});

describe('places in a cache', () => {
  const one = { kv_heads: 1, head_dim: 1 };
  const inputs = (cache, rows) => ({ cache_k: cache, cache_v: cache, new_k: rows, new_v: rows });

  test('a ring wraps', () => {
    const params = { ...one, ring: true, capacity: 4, cache_len: 11, new_tokens: 3 };
    expect(referenceOf(append, params, inputs([0, 0, 0, 0], [1, 2, 3])).cache_k).toEqual([2, 3, 0, 1]);
  });

  test('each sequence has its own length and table, and padding goes nowhere', () => {
    const params = { ...one, batched: true, seqs: 3, new_tokens: 4, block_size: 2, blocks: 3, table_len: 2 };
    const batch = { seq_starts: [0, 2, 2, 3], cache_lens: [1, 0, 0], block_table: [2, 0, -1, -1, 1, -1] };
    const { cache_k } = referenceOf(paged_kv_write, params, { ...inputs([0, 0, 0, 0, 0, 0], [1, 2, 3, 4]), ...batch });
    expect(cache_k).toEqual([2, 0, 3, 0, 0, 1]);
  });
});
