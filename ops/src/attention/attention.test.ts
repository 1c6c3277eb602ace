import { makeCase } from '@opdiff/harness/case';
import { parseCase } from '@opdiff/harness/case-id';
import { erased } from '@opdiff/harness/op-spec';
import { F32_ARITHMETIC, FULL_PRECISION } from '@opdiff/harness/precision';
import { tensorOfValues, valuesOf } from '@opdiff/harness/tensor';
import { drawCase } from '@opdiff/harness/trial/draw';
import { describe, expect, it } from 'vitest';
import { closeTo, referenceOf } from '../hand-worked.ts';
import { ALL_OPS, OPS } from '../index.ts';

const { attention, paged_attention, sparse_attention } = OPS;
const [LN2, LN3] = [Math.log(2), Math.log(3)];

describe('attention', () => {
  // The keys weigh 1, 2 and 3 against a query of 1. The fourth row is free.
  const sizes = { tokens: 2, heads: 1, kv_heads: 1, head_dim: 1, capacity: 4, cache_len: 1 };
  const inputs = { q: [1, 1], cache_k: [0, LN2, LN3, NaN], cache_v: [3, 6, 9, NaN] };

  it('lets each query see the positions up to its own', () => {
    expect(referenceOf(attention, sizes, inputs).y).toEqual(closeTo([15 / 3, 42 / 6]));
  });

  it('counts the query itself in the window', () => {
    expect(referenceOf(attention, { ...sizes, window: 2 }, inputs).y).toEqual(closeTo([15 / 3, 39 / 5]));
  });

  it('scales the scores but not the sink', () => {
    const { y } = referenceOf(attention, { ...sizes, scale: 2, has_sinks: true }, { ...inputs, sinks: [LN2] });
    expect(y).toEqual(closeTo([(3 + 24) / 7, (3 + 24 + 81) / 16]));
  });

  it('gives each query of a long prompt its own window', () => {
    const positions = Array.from({ length: 21 }, (_, position) => position);
    const params = { ...sizes, tokens: 20, capacity: 21, window: 2 };
    const { y } = referenceOf(attention, params, { q: Array(20).fill(0), cache_k: positions, cache_v: positions });
    expect(y).toEqual(closeTo(positions.slice(1).map((position) => position - 0.5)));
  });

  it('keeps positions exact where the declared format cannot hold them', () => {
    const drawn = drawCase(parseCase('attention:head_dim=2,cache_len=300,window=2', ALL_OPS), 0);
    const { y } = drawn.expected(drawn.arithmetic({ ...FULL_PRECISION, operands: 'bf16' }, false));
    expect(Math.max(...(y.radius as Float64Array))).toBeLessThan(0.25);
  });

  it.each([
    ['head_major', [5, NaN, 7, NaN]],
    ['token_major', [5, 7, NaN, NaN]],
  ])('gives neighbouring heads the same kv head, in a %s cache', (cache_layout, cache) => {
    const params = { tokens: 1, heads: 6, kv_heads: 2, head_dim: 1, capacity: 2, cache_len: 0, cache_layout };
    const { y } = referenceOf(attention, params, { q: [1, 2, 3, 4, 5, 6], cache_k: cache, cache_v: cache });
    expect(y).toEqual([5, 5, 5, 7, 7, 7]);
  });
});

describe("attention's conventions", () => {
  // The keys weigh 1, 2 and 3, as above.
  const sizes = { tokens: 2, heads: 1, kv_heads: 1, head_dim: 1, capacity: 3, cache_len: 1 };
  const inputs = { q: [1, 1], cache_k: [0, LN2, LN3], cache_v: [3, 6, 9] };

  it('caps the scaled score, and then adds the mask', () => {
    // tanh(ln 2) = 3/5 and tanh(ln 3) = 4/5. The first query cannot see the third key, whatever its mask says.
    const params = { ...sizes, scale: 5, has_softcap: true, softcap: 5, has_mask: true };
    const { y } = referenceOf(attention, params, { ...inputs, mask: [0, LN2 - 3, 0, -Infinity, -3, LN3 - 4] });
    expect(y).toEqual(closeTo([15 / 3, 33 / 4]));
  });

  it('gives zeros and −∞ to a query that sees nothing, and counts a sink in the log-sum-exp', () => {
    const params = { ...sizes, has_mask: true, has_lse: true };
    const masked = { ...inputs, mask: [-Infinity, -Infinity, 0, 0, 0, 0] };
    expect(referenceOf(attention, params, masked)).toEqual({
      y: closeTo([0, 7]),
      lse: [-Infinity, ...closeTo([Math.log(6)])],
    });
    expect(referenceOf(attention, { ...params, has_sinks: true }, { ...masked, sinks: [LN2] })).toEqual({
      y: closeTo([0, 42 / 8]),
      lse: closeTo([LN2, 3 * LN2]),
    });
  });

  it("lets a 16-bit kernel's exponential of the top score miss 1, as PyTorch's does, and no f32 kernel's", () => {
    const { params } = makeCase(erased(attention), { ...sizes, tokens: 1, cache_len: 0, capacity: 1, has_lse: true });
    const zero = tensorOfValues('f32', [1, 1, 1], [0]);
    const radiusIn = (format: 'f32' | 'f16' | 'bf16'): number | undefined => {
      const arithmetic = { ...F32_ARITHMETIC, attention: format };
      return erased(attention).reference({ q: zero, cache_k: zero, cache_v: zero }, params, arithmetic).lse.radius?.[0];
    };
    expect(radiusIn('f32')).toBeLessThan(1e-5);
    expect(radiusIn('f16')).toBeGreaterThan(1.1e-4);
    expect(radiusIn('bf16')).toBeLessThan(0.005);
  });

  it('shows every key to every query if not causal, with values of their own width', () => {
    const params = { ...sizes, causal: false, has_value_dim: true, value_dim: 2 };
    expect(referenceOf(attention, params, { ...inputs, cache_v: [3, 6, 6, 0, 9, 0] }).y).toEqual(closeTo([7, 1, 7, 1]));
  });

  it('finds positions 5 to 7 in the rows 2, 0 and 1 of a ring', () => {
    const { y } = referenceOf(attention, { ...sizes, ring: true, cache_len: 6, window: 2 }, inputs);
    expect(y).toEqual(closeTo([30 / 4, 15 / 3]));
  });

  it('multiplies FP8 codes by their scales', () => {
    const { y } = referenceOf(
      attention,
      { ...sizes, cache_type: 'fp8_e4m3' },
      { ...inputs, k_scale: [2], v_scale: [10] },
    );
    expect(y).toEqual(closeTo([270 / 5, 1080 / 14]));
  });
});

describe('paged_attention', () => {
  const sizes = { tokens: 1, heads: 1, kv_heads: 1, head_dim: 1, block_size: 2, blocks: 3, table_len: 3, cache_len: 2 };
  // Positions 0 and 1 are in block 2, and position 2 starts block 0.
  const inputs = {
    q: [1],
    cache_k: [LN3, NaN, NaN, NaN, 0, LN2],
    cache_v: [9, NaN, NaN, NaN, 3, 6],
    block_table: [2, 0, 99],
  };

  it('finds positions through the table', () => {
    expect(referenceOf(paged_attention, sizes, inputs).y).toEqual(closeTo([42 / 6]));
  });

  it('starts a window in the middle of a block', () => {
    expect(referenceOf(paged_attention, { ...sizes, window: 2 }, inputs).y).toEqual(closeTo([39 / 5]));
  });

  it.each([
    [true, [3, 5, 9]],
    [false, [5, 5, 9]],
  ])('keeps the sequences of a batch apart, with causal=%s', (causal, expected) => {
    // A new prompt of two tokens in block 2, an empty sequence, one token after one position in block 0, and padding.
    const params = { ...sizes, tokens: 4, blocks: 5, cache_len: 1, batched: true, seqs: 3, causal };
    const { y } = referenceOf(paged_attention, params, {
      q: [1, 1, 1, NaN],
      cache_k: [0, LN3, NaN, NaN, 0, LN2, NaN, NaN, NaN, NaN],
      cache_v: [0, 12, NaN, NaN, 3, 6, NaN, NaN, NaN, NaN],
      block_table: [2, 99, 99, 99, 99, 99, 0, 99, 99],
      seq_starts: [0, 2, 2, 3],
      cache_lens: [0, 0, 1],
    });
    expect(y.slice(0, 3)).toEqual(closeTo(expected));
  });
});

describe('sparse_attention', () => {
  it("takes each listed row as key and value, beside the head's own sink", () => {
    const params = { tokens: 2, heads: 2, head_dim: 2, capacity: 3, picks: 3, scale: 1 };
    const { y } = referenceOf(sparse_attention, params, {
      q: [LN2, 0, 0, 0, 1, 1, 1, 1],
      kv: [1, 10, NaN, NaN, 2, 20],
      indices: [2, -1, 0, -1, -1, -1],
      sinks: [LN2, LN3],
    });
    // Head 0 weighs rows 0 and 2 and its sink 2 : 4 : 2, and head 1 weighs them 1 : 1 : 3. The second list is empty.
    expect(y).toEqual(closeTo([10 / 8, 100 / 8, 3 / 5, 30 / 5, 0, 0, 0, 0]));
  });

  it('has a case of 24 rows that leaves out every fourth', () => {
    const { inputs } = drawCase(makeCase(erased(sparse_attention), sparse_attention.cases[0]), 0);
    const listed = [0, 1, 3, 4, 5, 7, 8, 9, 11, 12, 13, 15, 16, 17, 19, 20, 21, 23];
    expect(inputs.kv.shape[0]).toBe(24);
    expect([...inputs.indices.data]).toEqual([...listed, ...listed, ...listed]);
    expect(new Set(valuesOf(inputs.sinks)).size).toBe(inputs.sinks.shape[0]);
  });
});

describe('defaults', () => {
  it.each([
    'attention:cache_len=100,heads=6',
    'attention:heads=7',
    'attention:kv_heads=8',
    'attention:capacity=1',
    'attention:capacity=16,cache_len=15',
    'attention:capacity=16,tokens=16',
    'paged_attention:cache_len=100,block_size=16',
    'paged_attention:blocks=1',
    'paged_attention:table_len=2,block_size=1',
    'sparse_attention:capacity=1',
    'sparse_attention:picks=100',
    'rope:head_dim=32',
    'rope:head_dim=7',
    'rope:rotary_dim=128',
  ])('fit the sizes that %s gives', (id) => {
    const testCase = parseCase(id, ALL_OPS);
    expect(testCase.id).toContain(id.split(/[:,]/)[1]);
    expect(() => drawCase(testCase, 0)).not.toThrow();
  });

  it.each([
    ['attention:heads=6,kv_heads=4', /multiple of kv_heads/],
    ['attention:capacity=8,cache_len=7,tokens=2', /raise capacity/],
    ['paged_attention:blocks=2,block_size=4,cache_len=8', /raise blocks/],
    ['attention:causal=false,window=4', /window must be 0/],
    ['attention:ring=true,capacity=8,cache_len=20,tokens=2,window=8', /the ring holds 8/],
    ['attention:cache_type=q4_0,head_dim=48', /multiple of 32/],
    ['paged_attention:batched=true,blocks=5,cache_len=10', /raise blocks/],
    ['rope:rotary_dim=7', /must be even/],
    ['rope:head_dim=8,rotary_dim=16', /must not exceed head_dim/],
  ])('cannot mend %s', (id, message) => {
    expect(() => parseCase(id, ALL_OPS)).toThrow(message);
  });
});
