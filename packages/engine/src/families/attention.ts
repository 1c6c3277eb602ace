import type { Value } from '@opdiff/harness/program/graph';
import { internal } from '@opdiff/ops/blocks/net';
import { OPS } from '@opdiff/ops/index';
import type { AttentionMixer } from '../config/config.ts';
import type { ModelNet } from '../model-net.ts';
import type { RowPart } from '../weights/weights.ts';

/** The tensors that LFM2 and Qwen name differently. */
export interface AttentionTensors {
  readonly queryNorm: string;
  readonly keyNorm: string;
  readonly output: string;
}

/** `[tokens, heads, head_dim]` with the first two axes swapped, which moves nothing if either is 1. */
function headsFirst(net: ModelNet, name: string, x: Value): Value {
  const [tokens, heads, headDim] = x.shape;
  if (tokens === 1 || heads === 1) return x;
  const walk = { sizes: [heads, tokens, headDim], strides: [headDim, heads * headDim, 1] } as const;
  return net.gather({ name, internal: true }, x, walk);
}

/** Adds the keys and values to the sequence's cache, then attends over all of it. */
function attendToCache(net: ModelNet, q: Value, k: Value, v: Value): Value {
  const { capacity, cacheLayout } = net.room;
  const [tokens, heads, head_dim] = q.shape;
  const kv_heads = k.shape[1];
  const headMajor = cacheLayout === 'head_major';
  const shape = headMajor ? [kv_heads, capacity, head_dim] : [capacity, kv_heads, head_dim];
  const cache = net.call(
    headMajor ? OPS.kv_cache_append_head_major : OPS.kv_cache_append_token_major,
    { kv_heads, head_dim, capacity, new_tokens: tokens },
    {
      cache_k: net.state('cache_k', 'f32', shape),
      cache_v: net.state('cache_v', 'f32', shape),
      new_k: headMajor ? headsFirst(net, 'new_k', k) : k,
      new_v: headMajor ? headsFirst(net, 'new_v', v) : v,
    },
    { cache_k: internal('cache_k'), cache_v: internal('cache_v') },
  );
  const params = { tokens, heads, kv_heads, head_dim, capacity, scale: head_dim ** -0.5, cache_layout: cacheLayout };
  return net.call(OPS.attention, params, { q, ...cache }, { y: 'context' }).y;
}

/** Grouped-query attention, with each query and key normed and then turned. */
export function attention(layer: ModelNet, x: Value, mixer: AttentionMixer, tensors: AttentionTensors): Value {
  const { heads, kvHeads, headDim, rope, gated } = mixer;
  const net = layer.scope('attn', 'self_attn');
  const half = (part: number): RowPart => ({ part, parts: 2, repeats: heads });

  const q = net.linear('q_proj', x, net.matrix('q_proj.weight', gated ? half(0) : undefined), [heads, headDim]);
  const k = net.linear('k_proj', x, net.matrix('k_proj.weight'), [kvHeads, headDim]);
  const v = net.linear('v_proj', x, net.matrix('v_proj.weight'), [kvHeads, headDim]);
  const rotation = net.rotation(rope, { pairing: 'half', placement: 'head' });
  const query = net.rope('q_rope', net.modelNorm('q_norm', q, tensors.queryNorm), rotation);
  const key = net.rope('k_rope', net.modelNorm('k_norm', k, tensors.keyNorm), rotation);
  let context = attendToCache(net, query, key, v);
  if (gated) {
    const gate = net.linear('gate', x, net.matrix('q_proj.weight', half(1)), [heads, headDim]);
    context = net.combine('gated', context, 'gate', gate);
  }
  return layer.linear('mixer', context, layer.matrix(`self_attn.${tensors.output}`), [x.shape[1]]);
}
