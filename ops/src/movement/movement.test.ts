import { makeCase, repairedCase } from '@opdiff/harness/case';
import { valuesOf } from '@opdiff/harness/tensor';
import { drawCase } from '@opdiff/harness/trial/draw';
import { describe, expect, test } from 'vitest';
import { referenceOf } from '../hand-worked.ts';
import { OPS } from '../index.ts';

const { kv_cache_append_head_major: headMajor, kv_cache_append_token_major: tokenMajor } = OPS;
const { paged_kv_write, cast, strided_copy, scatter_rows, position_map, index_list } = OPS;

describe('writes into a KV cache', () => {
  const sizes = { kv_heads: 2, head_dim: 1, cache_len: 1, new_tokens: 2 };
  const inputs = {
    cache_k: new Array(8).fill(0),
    cache_v: new Array(8).fill(9),
    new_k: [1, 2, 3, 4],
    new_v: [5, 6, 7, 8],
  };

  test('head major', () => {
    expect(referenceOf(headMajor, { ...sizes, capacity: 4 }, inputs)).toEqual({
      cache_k: [0, 1, 2, 0, 0, 3, 4, 0],
      cache_v: [9, 5, 6, 9, 9, 7, 8, 9],
    });
  });

  test('token major', () => {
    expect(referenceOf(tokenMajor, { ...sizes, capacity: 4 }, inputs).cache_k).toEqual([0, 0, 1, 2, 3, 4, 0, 0]);
  });

  test('paged, across two blocks that lie in reverse', () => {
    const params = { ...sizes, block_size: 2, blocks: 2, table_len: 3 };
    const { cache_v } = referenceOf(paged_kv_write, params, { ...inputs, block_table: [1, 0, -1] });
    expect(cache_v).toEqual([7, 8, 9, 9, 9, 9, 5, 6]);
  });

  test('an append draws four different streams: old values in ±1, new ones in ±2', () => {
    const drawn = drawCase(makeCase(headMajor, {}), 0).inputs;
    const tensors = [drawn.cache_k, drawn.cache_v, drawn.new_k, drawn.new_v].map(valuesOf);
    expect(tensors.map((values) => Math.ceil(Math.max(...values.map(Math.abs))))).toEqual([1, 1, 2, 2]);
    expect(new Set(tensors.map((values, index) => values[0] / (index < 2 ? 1 : 2))).size).toBe(4);
  });
});

test('cast keeps the values, for the comparison to round', () => {
  expect(referenceOf(cast, { count: 2, to_type: 'bf16' }, { x: [257, -0.1] }).y).toEqual([257, -0.1]);
});

describe('strided_copy', () => {
  const x = [1, 2, 3, 4, 5, 6];
  const copied = (params, length) =>
    referenceOf(strided_copy, { outer: 1, x_count: 6, y_count: length, ...params }, { x, y: new Array(length).fill(0) })
      .y;

  test('transposes', () => {
    expect(copied({ middle: 3, inner: 2, x_middle: 1, x_inner: 3 }, 6)).toEqual([1, 4, 2, 5, 3, 6]);
  });

  test('splits and joins, and leaves the rest of y', () => {
    expect(copied({ middle: 2, inner: 2, x_offset: 1, x_middle: 3, y_offset: 2, y_middle: 4 }, 8)).toEqual([
      0, 0, 2, 3, 0, 0, 5, 6,
    ]);
  });

  test('broadcasts', () => {
    expect(copied({ outer: 2, middle: 2, inner: 1, x_outer: 5, x_middle: 0 }, 4)).toEqual([1, 1, 6, 6]);
  });
});

test('scatter_rows skips −1 and writes row 0', () => {
  const inputs = { x: [1, 2, 3, 4, 5, 6], targets: [2, -1, 0], cache: [9, 9, 9, 9, 9, 9] };
  expect(referenceOf(scatter_rows, { rows: 3, cols: 2, capacity: 3 }, inputs).cache).toEqual([5, 6, 9, 9, 1, 2]);
});

test.each([
  ['position', [4, 5, 6, 7, 8]],
  ['ring', [11, 12, 10, 11, 12]],
  ['block_start', [3, 3, 6, 6, 6]],
  ['closed_count', [1, 2, 2, 2, 3]],
  ['closed_entry', [-1, 11, -1, -1, 12]],
])('position_map: %s', (mapping, y) => {
  expect(referenceOf(position_map, { tokens: 5, cache_len: 4, period: 3, base: 10, mapping }, {})).toEqual({ y });
});

test('index_list gives the window in the ring, then the closed or the selected entries', () => {
  const sizes = { tokens: 2, window: 3, ring: 4, entries: 2, rate: 3 };
  const positions = [1, 4];
  expect(referenceOf(index_list, sizes, { positions }).indices).toEqual([-1, 0, 1, -1, -1, 2, 3, 0, 4, -1]);
  const { indices } = referenceOf(index_list, { ...sizes, has_selected: true }, { positions, selected: [-1, 0, 7, 1] });
  expect(indices).toEqual([-1, 0, 1, -1, 4, 2, 3, 0, 11, 5]);
});

test.each([
  [tokenMajor, { capacity: 4, cache_len: 3, new_tokens: 2 }, /is 5, more than the capacity of 4/, { capacity: 5 }],
  [
    paged_kv_write,
    { cache_len: 8, new_tokens: 1, table_len: 2 },
    /take 3 blocks, but table_len is 2/,
    { table_len: 3 },
  ],
  [strided_copy, { y_middle: 4 }, /do not nest: raise y_middle to 5/, { y_middle: 5, y_outer: 15, y_count: 30 }],
  [strided_copy, { x_count: 29 }, /past the end: raise x_count to 30/, { x_count: 30 }],
  [index_list, { has_selected: true, entries: 0 }, /needs entries/, { entries: 1 }],
])('impossible params are refused with the way out, and can be repaired: %#', (spec, params, message, repaired) => {
  expect(() => makeCase(spec, params)).toThrow(message);
  expect(repairedCase(spec, params).params).toMatchObject(repaired);
});
