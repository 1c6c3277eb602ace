import type { EdgeCase } from '@opdiff/harness/spec';
import { each } from '../each.ts';
import type { CausalParams } from './causal.ts';

/** Few and narrow heads, for the cases that are about the keys. */
export const THIN = { heads: 2, kv_heads: 1, head_dim: 8 };
export const DECODE = { ...THIN, tokens: 1 };
const SHORT = { ...THIN, heads: 1, tokens: 2, cache_len: 1 };

/** The sizes of a probe, whose queries end with the `keys`th key. */
export function probing(
  input: string,
  keys: number,
  tokens: number,
  heads: number,
  head_dim: number,
): Partial<CausalParams> {
  return { input, tokens, heads, kv_heads: 1, head_dim, cache_len: keys - tokens };
}

/** One query often has a path of its own, so each probe comes for one and for several. */
const PROBE_CASES: EdgeCase<CausalParams>[] = [
  { why: 'every key decides an output', ...probing('one_hot', 261, 1, 2, 16) },
  { why: 'every key decides an output', ...probing('sweep', 70, 9, 1, 8) },
  ...[
    probing('one_hot', 1031, 1, 4, 64),
    probing('one_hot', 4133, 1, 8, 64),
    probing('sweep', 1031, 1, 130, 16),
    probing('sweep', 1031, 131, 1, 16),
    probing('sweep', 4133, 1, 520, 20),
    probing('sweep', 4133, 65, 8, 20),
    probing('sweep', 65_571, 1, 2, 2),
  ].map((sizes) => ({
    why: 'every key decides an output, and counts in the total',
    level: 'narrow' as const,
    ...sizes,
  })),
  ...[1, 9].flatMap((tokens) => [
    {
      why: 'exact scores pin the scale, and show a cap',
      ...probing('exact_scores', tokens + 1, tokens, 8, 8),
      scale: 0.25,
    },
    { why: 'a cap must not be there', ...probing('far_above', tokens + 2, tokens, 2, 8) },
    {
      why: 'masks and the first maximum must be below −10⁹',
      ...probing('far_below', tokens + 2, tokens, 1, 64),
      scale: 1,
    },
  ]),
  ...[probing('stretch', 4133, 1, 8, 64), probing('stretch', 1031, 9, 4, 64)].map((sizes) => ({
    why: 'every key counts in every head',
    level: 'narrow' as const,
    ...sizes,
  })),
  { why: 'a long context in several heads', tokens: 1, heads: 8, kv_heads: 2, head_dim: 4, cache_len: 4132 },
  ...[2053, 8221].map((keys) => ({
    why: 'the maximum creeps up over many tiles',
    ...probing('creeping', keys, 1, 1, 2),
  })),
  ...[
    { ...probing('exact_scores', 4133, 1, 8, 8), scale: 0.25 },
    { ...probing('exact_scores', 1031, 65, 1, 8), scale: 0.25 },
    { ...probing('long_tail', 4133, 1, 1, 8), scale: 0.1875 },
    probing('far_above', 4133, 1, 1, 8),
    { ...probing('far_below', 4133, 1, 1, 64), scale: 1 },
  ].map((sizes) => ({ why: 'a long context may have a path of its own', level: 'narrow' as const, ...sizes })),
  { why: 'a cap must not be there', level: 'narrow', ...probing('huge', 5, 3, 2, 8) },
  { why: 'exact scores pin the default scale', ...probing('exact_scores', 2, 1, 16, 16) },
  { why: 'every element of a head decides a score', level: 'narrow', ...probing('exact_scores', 66, 65, 8, 512) },
];

/** A long prompt is thin only under a window, and a window matters only with keys behind it. */
export function causalAlongside(size: string, value: number): Partial<CausalParams> {
  if (size === 'tokens' && value > 1100) {
    // A kernel may mask every earlier key instead of skipping it, which takes minutes for 65,571 queries.
    // Without the causal rule there is no window, and a mask grows with the square of the prompt.
    return { window: 3, heads: 1, kv_heads: 1, causal: true, has_mask: false, ...(value > 8192 && { level: 'full' }) };
  }
  return size === 'window' ? { cache_len: value + 40, input: 'marked' } : {};
}

/** The cases of both attention and paged_attention. */
export const CAUSAL_CASES: EdgeCase<CausalParams>[] = [
  { why: 'one key', ...DECODE, cache_len: 0 },
  { why: 'a first prompt: as many queries as keys', ...THIN, tokens: 9, cache_len: 0 },
  { why: 'two queries after a past', ...THIN, tokens: 2, cache_len: 5 },
  { why: 'queries past a tile of 32', ...THIN, tokens: 33, cache_len: 3 },
  { why: 'a second tile of 64 queries, after a past', ...THIN, heads: 1, head_dim: 4, tokens: 67, cache_len: 5 },
  ...[32, 63, 64, 65, 257].map((keys) => ({ why: 'keys around a tile', ...DECODE, cache_len: keys - 1 })),
  ...each({
    why: 'a head ratio that is no power of two',
    tokens: 2,
    heads: [6, 14, 24],
    kv_heads: 2,
    head_dim: 8,
    cache_len: 4,
  }),
  ...each({
    why: 'such a ratio for one query, which often has a path of its own',
    ...DECODE,
    heads: [6, 10, 12, 14, 24],
    kv_heads: 2,
    cache_len: 2,
  }),
  { why: 'a kv head for each head, of an odd size', heads: 3, kv_heads: 3, head_dim: 7 },
  ...each({
    why: 'a real head size',
    tokens: 1,
    heads: 4,
    kv_heads: 2,
    head_dim: [64, 80, 128, 256, 512],
    cache_len: 8,
  }),
  ...each({
    why: 'one query, with keys around the window',
    ...DECODE,
    window: 8,
    cache_len: [6, 7, 8],
    input: 'marked',
  }),
  ...each({
    why: 'a window of several tiles that starts inside one',
    ...THIN,
    tokens: [1, 2],
    window: 128,
    cache_len: 170,
    input: 'marked',
  }),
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
  ...each({
    why: 'rows before the window must not matter',
    ...THIN,
    tokens: [1, 3],
    cache_len: 150,
    window: 20,
    input: 'behind_window',
    poison: ['nan', 'huge'],
  }),
  { why: '300 queries', ...THIN, heads: 1, head_dim: 4, tokens: 300, cache_len: 0 },
  ...PROBE_CASES,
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
