/** The few cases that each convention's faults need. The plan tries the conventions together. */
import { type EdgeCase, FP8_TYPES, QUANTIZED_TYPES } from '@opdiff/harness/spec';
import { each } from '../each.ts';
import { type Batch, sequenceCases } from '../sequences.ts';
import { DECODE, probing, THIN } from './causal.cases.ts';
import type { CausalParams } from './causal.ts';

type Case = EdgeCase<CausalParams>;

function under<Row extends object>(convention: Partial<Row>, rows: readonly Row[]): Row[] {
  return rows.map((row) => ({ ...convention, ...row }));
}

function narrow(why: string, ...rows: Partial<CausalParams>[]): Case[] {
  return rows.map((row) => ({ why, level: 'narrow', ...row }));
}

function exactScores(keys: number, tokens: number, heads = 8): Partial<CausalParams> {
  return { ...probing('exact_scores', keys, tokens, heads, 8), scale: 0.25 };
}

/** For one query and for many, which often have paths of their own. */
const SWEEPS = [probing('sweep', 1031, 1, 130, 16), probing('sweep', 1031, 131, 1, 16)];
/** The cases by rule cross the count limits in the usual conventions only. */
const LONG_CONTEXT = { why: 'more than 4,096 keys', ...DECODE, heads: 1, head_dim: 4, cache_len: 4132 };
const LONG_PROMPT = {
  why: 'more than 256 queries, and 65,535 scores',
  ...THIN,
  heads: 1,
  head_dim: 2,
  tokens: 261,
  cache_len: 3,
};
/** Past a tile of 64 queries. */
const PROMPT = { ...THIN, heads: 1, head_dim: 4, tokens: 67, cache_len: 5 };

const CAP_CASES = under<Case>({ has_softcap: true }, [
  ...each({ why: 'scores that reach the cap, which the next call changes', ...THIN, softcap: [1.5, 0.5] }),
  { why: 'scores that reach the cap, over many keys', ...DECODE, cache_len: 300, softcap: 1.5 },
  { why: 'scores that reach the cap, for many queries', ...PROMPT, softcap: 1.5 },
  ...[LONG_CONTEXT, LONG_PROMPT].map((row) => ({ ...row, softcap: 1.5 })),
  { why: "Gemma 2's cap, on scores that reach it", ...THIN, input: 'rising', cache_len: 40 },
  { why: 'a tanh made of exponentials must not overflow', ...probing('far_above', 4, 2, 2, 8), softcap: 4 },
  { why: 'a capped score may be too large for an exponential', ...THIN, input: 'high', softcap: 128 },
  ...[1, 9].map((tokens) => ({ why: 'exact scores pin the cap', ...exactScores(tokens + 1, tokens), softcap: 8 })),
  ...narrow('exact scores pin the scale below a cap', { ...exactScores(2, 1), softcap: 1024 }),
  ...narrow(
    'a long context may have a path of its own',
    { ...exactScores(4133, 1), softcap: 16 },
    { ...exactScores(1031, 65, 1), softcap: 16 },
    ...SWEEPS,
  ),
]);

const MASK_CASES = under<Case>({ has_mask: true }, [
  { why: 'a mask that differs by row', heads: 4, kv_heads: 2, head_dim: 8, tokens: 5 },
  { why: 'a mask for one query', ...DECODE, cache_len: 70 },
  { why: 'a mask for two tiles of queries', ...PROMPT },
  LONG_CONTEXT,
  LONG_PROMPT,
  { why: 'a mask within a window', ...THIN, cache_len: 40, window: 9 },
  { why: 'the mask alone says what is seen', ...THIN, tokens: 5, causal: false },
  { why: 'the mask is added after the cap', ...THIN, has_softcap: true, softcap: 1.5 },
  ...each({ why: 'a query that sees nothing gives zeros', ...THIN, tokens: [1, 4, 19], input: 'masked_rows' }),
  { why: 'so does one whose every split is hidden', ...THIN, tokens: 2, cache_len: 600, input: 'masked_rows' },
  {
    why: 'whole splits are hidden: first, between and last',
    ...DECODE,
    heads: 1,
    cache_len: 1030,
    input: 'masked_tiles',
  },
  {
    why: 'whole tiles are hidden: first, between and last',
    ...PROMPT,
    tokens: 17,
    cache_len: 450,
    input: 'masked_tiles',
  },
  ...each({
    why: 'large biases hide nothing, and count in the maximum',
    ...THIN,
    tokens: [1, 3],
    input: 'mask_offsets',
  }),
  { why: 'a tile that is hidden from one query is not from the next', ...probing('mask_sweep', 300, 5, 1, 8) },
  ...[1, 4].map((tokens) => ({
    why: 'exact biases pin their scale',
    ...probing('exact_biases', tokens + 1, tokens, 1, 8),
  })),
  ...narrow(
    'every element of a long mask decides an output',
    probing('mask_sweep', 1031, 131, 1, 16),
    probing('mask_sweep', 4133, 1, 2, 16),
    probing('mask_sweep', 4133, 9, 1, 16),
    probing('masked_tiles', 4133, 1, 1, 8),
    probing('exact_biases', 1031, 65, 1, 8),
    ...SWEEPS,
  ),
  ...narrow('exact scores pin the scale under a mask', exactScores(10, 9)),
]);

const NOT_CAUSAL_CASES = under<Case>({ causal: false }, [
  { why: "an encoder's queries are its keys", ...THIN, tokens: 9, cache_len: 0 },
  { why: 'the first tile of queries sees the last tile of keys', ...PROMPT, input: 'marked' },
  LONG_PROMPT,
  { ...LONG_CONTEXT, tokens: 3 },
  { why: 'every query stops at the last key', ...THIN, cache_len: 34, poison: 'nan' },
  ...each({ why: 'the last key is alone in its tile or split', ...THIN, cache_len: [126, 1022], input: 'marked' }),
  ...narrow('every key decides an output', probing('sweep', 1031, 131, 1, 16), probing('sweep', 261, 261, 1, 16)),
  ...narrow('exact scores pin the scale', exactScores(10, 9)),
]);

const VALUE_DIM_CASES = under<Case>({ has_value_dim: true }, [
  { why: 'values narrower than keys', heads: 4, kv_heads: 2, head_dim: 40, value_dim: 7 },
  { why: 'values wider than keys', heads: 4, kv_heads: 2, head_dim: 8, value_dim: 40 },
  ...each({ why: "DeepSeek-V3's heads", ...THIN, tokens: [1, 17], head_dim: 192, value_dim: 128, cache_len: 3 }),
  { why: "DeepSeek-V3's heads, in their latent form", ...DECODE, head_dim: 576, value_dim: 512, cache_len: 3 },
  { why: 'wide values over many keys', ...DECODE, heads: 1, head_dim: 64, value_dim: 128, cache_len: 1030 },
  LONG_CONTEXT,
  { why: 'exact scores pin the default scale', ...probing('exact_scores', 2, 1, 8, 64), value_dim: 128 },
  ...narrow('every key decides an output', ...SWEEPS),
]);

const LSE_CASES = under<Case>({ has_lse: true }, [
  { why: 'a log-sum-exp for each head of each query', heads: 4, kv_heads: 2, head_dim: 8 },
  { why: 'the log-sum-exps of splits are merged', ...DECODE, cache_len: 300, input: 'rising' },
  { why: 'log-sum-exps of two tiles of queries', ...PROMPT },
  LONG_CONTEXT,
  LONG_PROMPT,
  ...each({ why: 'a log-sum-exp far from 0', ...THIN, input: ['high', 'low'] }),
  ...each({ why: 'a query that sees nothing has −∞', ...THIN, tokens: [1, 19], has_mask: true, input: 'masked_rows' }),
  { why: 'so has one whose every split is hidden', ...DECODE, cache_len: 1030, has_mask: true, input: 'masked_rows' },
  ...[1, 9].map((tokens) => ({
    why: 'equal scores pin the logarithm',
    ...THIN,
    tokens,
    cache_len: 300,
    input: 'flat',
  })),
  ...narrow('every key counts in the log-sum-exp', ...SWEEPS),
  ...narrow('exact scores pin the scale', exactScores(10, 9)),
]);

const CACHE_CASES = QUANTIZED_TYPES.flatMap((cache_type) =>
  under<Case>({ cache_type }, [
    {
      why: 'a quantized cache, with an odd number of blocks in a head',
      heads: 4,
      kv_heads: 2,
      head_dim: 96,
      cache_len: 4,
    },
    { why: 'NaN past the last key of a quantized cache', ...DECODE, head_dim: 64, cache_len: 70, poison: 'nan' },
    { ...LONG_CONTEXT, head_dim: 32 },
    { why: 'a quantized cache for many queries', ...PROMPT, tokens: 17, head_dim: 32 },
    ...narrow('every key decides an output', probing('sweep', 1031, 1, 130, 32), probing('sweep', 1031, 131, 1, 32)),
    ...narrow("exact scores pin the keys' scale", { ...exactScores(2, 1, 32), head_dim: 32 }),
  ]),
);

const SUBNORMAL_CASES: Case[] = each({
  why: "a block's scale must not be flushed",
  ...THIN,
  head_dim: 32,
  input: 'tiny_values',
  cache_type: ['q8_0', 'q4_0'],
});

const CODE_CASES: Case[] = each({
  why: 'each code is an output of its own',
  ...probing('every_code', 4, 4, 1, 64),
  window: 1,
  cache_type: FP8_TYPES,
});

export const OPTION_CASES: Case[] = [
  ...CAP_CASES,
  ...MASK_CASES,
  ...NOT_CAUSAL_CASES,
  ...VALUE_DIM_CASES,
  ...LSE_CASES,
  ...CACHE_CASES,
  ...SUBNORMAL_CASES,
  ...CODE_CASES,
  { why: 'each code is a score of its own', ...probing('key_codes', 2, 1, 128, 128), cache_type: 'fp8_e4m3' },
];

export const SINK_OPTION_CASES = under<Case & { has_sinks?: boolean }>({ has_sinks: true }, [
  { why: 'a sink is not capped', ...THIN, has_softcap: true, softcap: 1.5 },
  ...each({ why: 'a sink counts in the log-sum-exp', ...THIN, tokens: [1, 3], has_lse: true }),
  { why: 'a sink counts once in the log-sum-exp of splits', ...DECODE, cache_len: 1030, has_lse: true },
  { why: 'a query sees only its sink', ...THIN, has_lse: true, has_mask: true, input: 'masked_rows' },
]);

/** The cap is one that the scores reach. If batched, the prompt's second sequence is past two tiles of 64. */
const MIXED_PROMPT = { ...PROMPT, why: 'tiles of queries and of keys', tokens: 133, cache_len: 70, softcap: 1.5 };
const MIXED_SPLITS = {
  ...DECODE,
  ...{ why: 'splits of the keys', cache_len: 1030, head_dim: 64, value_dim: 128, softcap: 4, input: 'marked' },
};

export const MIXED_CASES: Case[] = [
  { ...MIXED_PROMPT, causal: true },
  { ...MIXED_PROMPT, causal: false },
  { ...MIXED_SPLITS, causal: true },
  { ...MIXED_SPLITS, causal: false, tokens: 3, heads: 1 },
];

export const MIXED_RING_CASES = under<Case & { ring?: boolean; capacity?: number }>({ ring: true, causal: true }, [
  { ...MIXED_PROMPT, tokens: 67, cache_len: 330, window: 130, capacity: 210 },
  { ...MIXED_SPLITS, heads: 1, cache_len: 1300, window: 530, capacity: 600 },
]);

const GROUPED = { heads: 4, kv_heads: 2, head_dim: 4 };

export const BATCH_CASES = under<Case & Partial<Batch> & { block_size?: number }>({ batched: true }, [
  ...sequenceCases(75).map((row) => ({ ...(row.tokens > 32 ? PROMPT : GROUPED), ...row })),
  { ...LONG_PROMPT, seqs: 4 },
  { why: 'first prompts', ...THIN, tokens: 14, seqs: 4, cache_len: 0 },
  {
    why: 'each sequence has its own window',
    ...THIN,
    tokens: 11,
    seqs: 4,
    cache_len: 40,
    window: 9,
    input: 'behind_window',
  },
  { why: 'no query sees the next sequence', ...THIN, tokens: 11, seqs: 4, causal: false },
  { why: "a mask counts each sequence's own positions", ...THIN, tokens: 11, seqs: 4, has_mask: true },
  {
    why: 'short sequences have no keys in the later splits of a long one',
    ...THIN,
    ...{ heads: 1, tokens: 4, seqs: 4, split: 'decodes', block_size: 16, cache_len: 1030 },
  },
  ...narrow('every key decides an output', probing('sweep', 1031, 3, 130, 16), probing('sweep', 1031, 261, 1, 20)),
  ...narrow('exact scores pin the scale', exactScores(10, 3)),
]);
