import { roundUp } from '@opdiff/harness/dtype';
import type { Stage, Value } from '@opdiff/harness/program/graph';
import { internal } from '@opdiff/ops/blocks/net';
import { OPS } from '@opdiff/ops/index';
import type { AttentionMixer } from '../config/config.ts';
import type { ModelNet } from '../model-net.ts';
import type { RowPart } from '../weights/weights.ts';
import { projection } from './projection.ts';

/** The tensors that LFM2 and Qwen name differently. */
export interface AttentionTensors {
  readonly mixerNorm: string;
  readonly queryNorm: string;
  readonly keyNorm: string;
  /** The module, without `.weight`. */
  readonly output: string;
}

type Cache<T> = Readonly<Record<'cache_k' | 'cache_v', T>>;

/** `[tokens, heads, head_dim]` with the first two axes swapped, which moves nothing if either is 1. */
function headsFirst(net: ModelNet, name: string, x: Value): Value {
  const [tokens, heads, headDim] = x.shape;
  if (tokens === 1 || heads === 1) return x;
  const walk = { sizes: [heads, tokens, headDim], strides: [headDim, heads * headDim, 1] } as const;
  return net.gather({ name, internal: true }, x, walk);
}

/** Adds the keys and values to the sequence's cache, then attends over all of it. */
function attendToCache(
  net: ModelNet,
  q: Value,
  k: Value,
  v: Value,
): { before: Cache<Value>; after: Cache<Stage>; attn: Stage } {
  const { cacheLayout, blockSize } = net.room;
  const capacity = roundUp(net.room.capacity, blockSize ?? 1);
  const [tokens, heads, head_dim] = q.shape;
  const kv_heads = k.shape[1];
  const headMajor = cacheLayout === 'head_major';
  const shape = headMajor ? [kv_heads, capacity, head_dim] : [capacity, kv_heads, head_dim];
  // Its size differs from that of other backends' caches, so its name must too.
  const name = blockSize === undefined ? 'cache' : `cache_in_blocks_of_${blockSize}`;
  const before = { cache_k: net.state(`${name}_k`, 'f32', shape), cache_v: net.state(`${name}_v`, 'f32', shape) };
  const after = net.call(
    headMajor ? OPS.kv_cache_append_head_major : OPS.kv_cache_append_token_major,
    { kv_heads, head_dim, capacity, new_tokens: tokens },
    {
      ...before,
      new_k: headMajor ? headsFirst(net, 'new_k', k) : k,
      new_v: headMajor ? headsFirst(net, 'new_v', v) : v,
    },
    { cache_k: internal('cache_k'), cache_v: internal('cache_v') },
  );
  const params = { tokens, heads, kv_heads, head_dim, capacity, scale: head_dim ** -0.5, cache_layout: cacheLayout };
  return { before, after, attn: net.call(OPS.attention, params, { q, ...after }, { y: 'context' }).y };
}

/** The mixer's norm, then grouped-query attention with each query and key turned. */
export function attention(layer: ModelNet, x: Value, mixer: AttentionMixer, tensors: AttentionTensors): Value {
  const { heads, kvHeads: kv_heads, headDim: head_dim, rope, gated, normed, qkvBias, outputBias, pairing } = mixer;
  const [tokens, hidden] = x.shape;
  const net = layer.scope('attn', 'self_attn');
  const { norms } = net;
  const xn = layer.modelNorm('mixer_norm', x, tensors.mixerNorm);
  const project = (stage: string, module: string, count: number, part?: RowPart): Stage =>
    projection(net, stage, xn, { module, bias: qkvBias, part }, [count, head_dim]);
  const queryRows = (part: number): RowPart | undefined => (gated ? { part, parts: 2, repeats: heads } : undefined);

  const queries = project('q_proj', 'q_proj', heads, queryRows(0));
  const keys = project('k_proj', 'k_proj', kv_heads);
  const v = project('v_proj', 'v_proj', kv_heads);
  const rotation = net.rotation(rope, { pairing, placement: 'head' });
  const qn = normed ? net.modelNorm('q_norm', queries, tensors.queryNorm) : queries;
  const q = net.rope('q_rope', qn, rotation);
  const kn = normed ? net.modelNorm('k_norm', keys, tensors.keyNorm) : keys;
  const k = net.rope('k_rope', kn, rotation);
  const { before, after, attn } = attendToCache(net, q, k, v);
  const context = gated ? net.combine('gated', attn, 'gate', project('gate', 'q_proj', heads, queryRows(1))) : attn;
  const out = projection(layer, 'mixer', context, { module: `self_attn.${tensors.output}`, bias: outputBias }, [
    hidden,
  ]);

  const { capacity, blockSize: block_size } = net.room;
  const isQwen3Like = normed && norms.offset === 0 && !gated && !qkvBias && !outputBias && (rope.gain ?? 1) === 1;
  if (block_size === undefined || !isQwen3Like) return out;
  const weights = {
    norm: layer.normWeight(tensors.mixerNorm, hidden),
    wq: net.tensor('q_proj.weight', [heads * head_dim, hidden], 'matrix'),
    wk: net.tensor('k_proj.weight', [kv_heads * head_dim, hidden], 'matrix'),
    wv: net.tensor('v_proj.weight', [kv_heads * head_dim, hidden], 'matrix'),
    q_norm: net.normWeight(tensors.queryNorm, head_dim),
    k_norm: net.normWeight(tensors.keyNorm, head_dim),
    wo: net.tensor(`${tensors.output}.weight`, [hidden, heads * head_dim], 'matrix'),
  };
  const blocks = Math.ceil(capacity / block_size);
  const sizes = { tokens, hidden, heads, kv_heads, head_dim, block_size, blocks, table_len: blocks };
  net.offerBlock(
    OPS.paged_attention_block,
    { ...sizes, window: 0, eps: norms.eps, scale: head_dim ** -0.5 },
    { x, ...weights, inv_freq: rotation.inv_freq, block_table: net.blockTable(blocks), ...before },
    { xn, qn, kn, v, q, k, ...after, attn, out },
  );
  return out;
}
