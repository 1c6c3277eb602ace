import type { EdgeCase } from '@opdiff/harness/op-spec';
import type { CausalParams } from './causal.ts';

/** Few and narrow heads, for the cases that are about the keys. */
export const THIN = { heads: 2, kv_heads: 1, head_dim: 8 };
const DECODE = { ...THIN, tokens: 1 };
const SHORT = { ...THIN, heads: 1, tokens: 2, cache_len: 1 };

/** The cases of both attention and paged_attention. */
export const CAUSAL_CASES: EdgeCase<CausalParams>[] = [
  { why: 'one key', ...DECODE, cache_len: 0 },
  { why: 'a first prompt: as many queries as keys', ...THIN, tokens: 9, cache_len: 0 },
  { why: 'two queries after a past', ...THIN, tokens: 2, cache_len: 5 },
  { why: 'queries past a tile of 32', ...THIN, tokens: 33, cache_len: 3 },
  ...[32, 63, 64, 65, 257].map((keys) => ({ why: 'keys around a tile', ...DECODE, cache_len: keys - 1 })),
  ...[3, 7, 12].map((ratio) => ({
    why: 'a head ratio that is no power of two',
    tokens: 2,
    heads: 2 * ratio,
    kv_heads: 2,
    head_dim: 8,
    cache_len: 4,
  })),
  { why: 'a kv head for each head, of an odd size', heads: 3, kv_heads: 3, head_dim: 7 },
  ...[64, 80, 128, 256, 512].map((head_dim) => ({
    why: 'a real head size',
    tokens: 1,
    heads: 4,
    kv_heads: 2,
    head_dim,
    cache_len: 8,
  })),
  ...[7, 8, 9].map((keys) => ({
    why: 'one query, with keys around the window',
    ...DECODE,
    window: 8,
    cache_len: keys - 1,
    input: 'marked',
  })),
  { why: 'the window fills among the queries', ...THIN, tokens: 6, cache_len: 2, window: 5 },
  { why: 'the window leaves whole tiles behind', ...THIN, cache_len: 290, window: 20, input: 'marked' },
  {
    why: 'later queries see nothing of the tile that earlier ones start in',
    ...THIN,
    tokens: 70,
    cache_len: 0,
    window: 3,
  },
  { why: 'a scale of its own', ...THIN, scale: 0.7 },
  { why: 'the maximum rises from tile to tile', ...THIN, cache_len: 150, input: 'rising' },
  { why: 'the dominant key comes last', ...DECODE, cache_len: 300, input: 'dominant_last' },
  { why: 'the dominant key comes after 1,000 others', ...DECODE, heads: 1, cache_len: 1039, input: 'dominant_last' },
  { why: 'the dominant key comes first', ...DECODE, cache_len: 70, input: 'dominant_first' },
  { why: 'exponentials overflow unless the maximum is taken off', ...SHORT, input: 'high' },
  { why: 'the maximum must not start at zero', ...SHORT, input: 'low' },
  { why: 'masks and the first maximum must be below every score', ...SHORT, input: 'very_negative' },
  { why: 'so must the maxima of lanes, tiles and splits', ...DECODE, cache_len: 70, input: 'very_negative' },
  { why: 'a sum past the largest f16', ...DECODE, cache_len: 400, input: 'flat' },
  { why: 'a long sum, past 1,000 rounds and 4,096 keys', ...DECODE, head_dim: 4, cache_len: 4172, input: 'flat' },
  { why: 'more than 8,192 keys', ...DECODE, heads: 1, head_dim: 4, cache_len: 8200 },
  { why: 'NaN past the last key', ...THIN, cache_len: 34, poison: 'nan' },
  { why: 'NaN past the last key, for one query', ...DECODE, cache_len: 4, poison: 'nan' },
  { why: 'more than 65,535 heads in all', tokens: 2, heads: 32_770, kv_heads: 2, head_dim: 2, cache_len: 1 },
  { why: 'LFM2 at a long context', level: 'full', tokens: 1, heads: 16, kv_heads: 8, head_dim: 64, cache_len: 8200 },
  { why: 'Qwen3 at a long context', level: 'full', tokens: 1, heads: 16, kv_heads: 8, head_dim: 128, cache_len: 4172 },
  {
    why: 'Qwen3.5 at a long context',
    level: 'full',
    tokens: 1,
    heads: 8,
    kv_heads: 2,
    head_dim: 256,
    cache_len: 4172,
    input: 'marked',
  },
  { why: 'a chunk of a prompt', level: 'full', tokens: 65, heads: 4, kv_heads: 2, head_dim: 80, cache_len: 300 },
  {
    why: 'a long window',
    level: 'full',
    tokens: 3,
    heads: 4,
    kv_heads: 1,
    head_dim: 512,
    cache_len: 3000,
    window: 1024,
    input: 'marked',
  },
];
