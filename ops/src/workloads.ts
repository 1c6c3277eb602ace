/** What `opdiff bench` runs. The shapes are those of Qwen3-0.6B, Qwen3.5-0.8B, LFM2-350M and DeepSeek-V4-Flash. */
import type { Workload } from '@opdiff/harness/bench/workload';
import type { ParamsOf } from '@opdiff/harness/params';
import { type CausalParams, causalWork } from './attention/causal.ts';
import type { OpName, Ops } from './index.ts';

type Workloads = { readonly [Name in OpName]?: Workload<ParamsOf<Ops[Name]['params']>> };

/** Ops that are over in no time for one token get a piece of a prompt. */
const PROMPT = 256;
const CONTEXT = 1024;
const LONG_CONTEXT = 8192;
const QWEN_VOCABULARY = 248_320;
const FORMATS = ['f32', 'f16', 'bf16', 'q8_0', 'q6_k', 'q4_k'] as const;
const FEED_FORWARD = { rows: 3584, cols: 1024 };
const HEADS = { heads: 16, kv_heads: 8, head_dim: 128 };
const APPEND = { kv_heads: 8, head_dim: 128, cache_len: 512, new_tokens: PROMPT };
const PAGES = { block_size: 16, blocks: CONTEXT / 16, table_len: CONTEXT / 16 };
const ROWS = { rows: PROMPT, cols: 1024 };
const HEAD_ROWS = { rows: 16 * PROMPT, cols: 128 };
const ACTIVATIONS = { count: PROMPT * 3584 };
const LATENT_ATTENTION = {
  tokens: 1,
  hidden: 4096,
  q_rank: 1024,
  o_rank: 1024,
  head_dim: 512,
  rotary_dim: 64,
  capacity: 640,
  picks: 640,
};

function decodeAt(positions: number): { tokens: number; cache_len: number } {
  return { tokens: 1, cache_len: positions - 1 };
}

function cacheShares(share: number): Record<string, number> {
  return { cache_k: share, cache_v: share };
}

function positionsSeen({ tokens, cache_len, window }: CausalParams): number {
  return Math.min(cache_len + tokens, window > 0 ? window + tokens - 1 : Infinity);
}

/** Each query sees only the positions up to its own. */
function causalFlops(params: CausalParams): number {
  const queries = Array.from({ length: params.tokens }, (_, token) =>
    causalWork({ ...params, tokens: 1, cache_len: params.cache_len + token }),
  );
  return 2 * queries.reduce((total, work) => total + work);
}

const APPENDING = {
  shapes: [{ ...APPEND, capacity: CONTEXT }],
  shares: ({ new_tokens, capacity }: { new_tokens: number; capacity: number }) => cacheShares(new_tokens / capacity),
};

const TABLE: Workloads = {
  matvec: {
    shapes: [FEED_FORWARD, ...FORMATS.map((w_type) => ({ ...FEED_FORWARD, w_type }))],
    // A feed-forward matrix of a model of 70 billion parameters.
    large: FORMATS.map((w_type) => ({ rows: 28_672, cols: 8192, w_type })),
    flops: ({ rows, cols }) => 2 * rows * cols,
  },
  matmul: {
    shapes: [{ tokens: 16, rows: 1024, cols: 1024 }],
    large: (['f32', 'bf16', 'q4_k'] as const).map((w_type) => ({ tokens: PROMPT, ...FEED_FORWARD, w_type })),
    flops: ({ tokens, rows, cols }) => 2 * tokens * rows * cols,
  },
  grouped_matmul: {
    shapes: [{ tokens: 1, groups: 2, rows: 1024, cols: 4096 }],
    flops: ({ tokens, groups, rows, cols }) => 2 * tokens * groups * rows * cols,
  },
  expert_matmul: {
    shapes: [{ tokens: 1, picks: 2, experts: 4, rows: 512, cols: 4096 }],
    large: [{ tokens: 1, picks: 6, experts: 16, rows: 2048, cols: 4096, w_type: 'mxfp4' }],
    flops: ({ tokens, picks, rows, cols }) => 2 * tokens * picks * rows * cols,
    shares: ({ tokens, picks, experts }) => ({ w: 1 - (1 - picks / experts) ** tokens }),
  },
  embedding: {
    shapes: [{ tokens: 4 * PROMPT, rows: 2048, cols: 1024 }],
    shares: ({ tokens, rows }) => ({ w: 1 - (1 - 1 / rows) ** tokens }),
  },
  weighted_sum: {
    shapes: [{ tokens: 32, terms: 6, cols: 4096 }],
    flops: ({ tokens, terms, cols }) => 2 * tokens * terms * cols,
  },
  hyper_mix: {
    shapes: [{ tokens: 32, streams: 4, cols: 4096 }],
    flops: ({ tokens, streams, cols }) => 2 * tokens * streams * (streams + 1) * cols,
  },
  short_conv: {
    shapes: [{ tokens: PROMPT, channels: 1024, width: 3 }],
    flops: ({ tokens, channels, width }) => 2 * tokens * channels * width,
  },
  rope: { shapes: [{ tokens: PROMPT, heads: 16, head_dim: 128 }] },
  attention: {
    shapes: [{ ...HEADS, ...decodeAt(CONTEXT), capacity: CONTEXT }],
    large: [
      ...(['f32', 'bf16'] as const).flatMap((cache_type) =>
        [HEADS, { ...HEADS, heads: 32 }, { heads: 8, kv_heads: 2, head_dim: 256 }].map((heads) => ({
          ...heads,
          ...decodeAt(LONG_CONTEXT),
          capacity: LONG_CONTEXT,
          cache_type,
        })),
      ),
      { ...HEADS, tokens: PROMPT, cache_len: 0, capacity: PROMPT },
    ],
    flops: causalFlops,
    shares: (params) => cacheShares(positionsSeen(params) / params.capacity),
  },
  paged_attention: {
    shapes: [{ ...HEADS, ...decodeAt(CONTEXT), ...PAGES }],
    flops: causalFlops,
    shares: (params) => cacheShares(positionsSeen(params) / (params.blocks * params.block_size)),
  },
  paged_attention_block: {
    shapes: [{ hidden: 1024, ...HEADS, ...decodeAt(CONTEXT), ...PAGES, window: 0 }],
    shares: (params) => cacheShares(positionsSeen(params) / (params.blocks * params.block_size)),
  },
  lfm2_conv_block: { shapes: [{ tokens: 1, hidden: 1024, width: 3 }] },
  qwen35_delta_block: {
    shapes: [{ tokens: 1, hidden: 1024, key_heads: 16, value_heads: 16, key_dim: 128, value_dim: 128, width: 4 }],
  },
  sparse_attention: {
    shapes: [{ tokens: 1, heads: 64, head_dim: 512, capacity: 256, picks: 128 }],
    flops: ({ tokens, heads, head_dim, picks }) => 4 * tokens * heads * head_dim * picks,
    shares: ({ tokens, picks, capacity }) => ({ kv: Math.min(1, (tokens * picks) / capacity) }),
  },
  softmax: { shapes: [ROWS] },
  rms_norm: { shapes: [ROWS] },
  l2_norm: { shapes: [HEAD_ROWS] },
  gated_norm: { shapes: [HEAD_ROWS] },
  silu_mul: { shapes: [ACTIVATIONS] },
  clamped_swiglu: { shapes: [{ count: PROMPT * 2048 }] },
  activation: { shapes: [ACTIVATIONS] },
  elementwise: { shapes: [ROWS] },
  argmax: { shapes: [{ rows: 1, cols: QWEN_VOCABULARY }] },
  top_k: { shapes: [{ rows: 1, cols: 1024, k: 512 }] },
  expert_route: { shapes: [{ tokens: PROMPT, experts: 256, picks: 6 }] },
  indexer_scores: {
    shapes: [{ tokens: 1, heads: 64, head_dim: 128, entries: CONTEXT }],
  },
  delta_gates: { shapes: [{ tokens: PROMPT, heads: 16 }] },
  gated_delta_rule: {
    shapes: [{ tokens: 1, key_heads: 16, value_heads: 16, key_dim: 128, value_dim: 128 }],
    // For each element of the state: the decay, and a product and a sum for each of the recall, the update and the output.
    flops: ({ tokens, value_heads, key_dim, value_dim }) => 7 * tokens * value_heads * key_dim * value_dim,
  },
  kv_compress: { shapes: [{ tokens: 1, rate: 128, width: 512, ring: 128 }] },
  hyper_weights: { shapes: [{ tokens: 32, streams: 4, iterations: 20 }] },
  kv_cache_append_head_major: APPENDING,
  kv_cache_append_token_major: APPENDING,
  paged_kv_write: {
    shapes: [{ ...APPEND, ...PAGES }],
    shares: ({ new_tokens, blocks, block_size }) => cacheShares(new_tokens / (blocks * block_size)),
  },
  cast: { shapes: [ACTIVATIONS] },
  strided_copy: {
    shapes: [{ outer: PROMPT, middle: 8, inner: 256 }],
    shares: ({ outer, middle, inner, x_count, y_count }) => ({
      x: Math.min(1, (outer * middle * inner) / x_count),
      y: (outer * middle * inner) / y_count,
    }),
  },
  scatter_rows: {
    shapes: [{ rows: PROMPT, cols: 512, capacity: 2 * PROMPT }],
    shares: ({ rows, capacity }) => ({ cache: Math.min(1, rows / capacity) }),
  },
  position_map: { shapes: [{ tokens: PROMPT }] },
  index_list: { shapes: [{ tokens: PROMPT, window: 128, entries: 512, rate: 4 }] },
  deepseek_v4_attention: {
    // One of the model's eight groups of heads, and then all.
    shapes: [{ ...LATENT_ATTENTION, heads: 8, groups: 1 }],
    large: [{ ...LATENT_ATTENTION, heads: 64, groups: 8, w_type: 'bf16' }],
  },
};

/** Each entry is only ever given its own op's params. */
export const WORKLOADS = TABLE as Readonly<Record<string, Workload | undefined>>;
