/** What the ops' workloads share. Their shapes are those of Qwen3-0.6B, Qwen3.5-0.8B, LFM2-350M and DeepSeek-V4-Flash. */

/** Ops that are over in no time for one token get a piece of a prompt. */
export const PROMPT = 256;
export const CONTEXT = 1024;
export const FEED_FORWARD = { rows: 3584, cols: 1024 };
export const QWEN_CACHE = { kv_heads: 8, head_dim: 128 };
export const QWEN_HEADS = { heads: 16, ...QWEN_CACHE };
export const QWEN_DELTA_HEADS = { key_heads: 16, value_heads: 16, key_dim: 128, value_dim: 128 };
export const PAGES = { block_size: 16, blocks: CONTEXT / 16, table_len: CONTEXT / 16 };

export function decodeAt(positions: number): { tokens: number; cache_len: number } {
  return { tokens: 1, cache_len: positions - 1 };
}

export function cacheShares(share: number): Record<string, number> {
  return { cache_k: share, cache_v: share };
}
