import { NEVER_NEGATIVE } from '@opdiff/harness/conventions';
import type { Value } from '@opdiff/harness/program/graph';
import { DEEPSEEK_V4_ATTENTION } from '@opdiff/ops/blocks/deepseek-v4-attention';
import { attendAndGroup, latentQueries, TAIL_TURN } from '@opdiff/ops/blocks/deepseek-v4-attention.wiring';
import { internal } from '@opdiff/ops/blocks/net';
import { OPS } from '@opdiff/ops/index';
import type { DeepseekConfig, DeepseekLayer } from '../../config/config.ts';
import type { ModelNet } from '../../model-net.ts';
import { compress, entryCount, ringRows, scatter, scatterToRing } from './compressor.ts';

/** The indexer: scores every entry with small keys of its own, and selects the best for each token. */
function selectEntries(parent: ModelNet, x: Value, latent: Value, config: DeepseekConfig, layer: DeepseekLayer): Value {
  const net = parent.scope('attn.indexer', 'attn.indexer');
  const { heads, headDim: head_dim, picks } = config.indexer;
  const { tokens } = net;
  const entries = entryCount(net, layer);

  const key = compress(net.scope('compressor', 'compressor'), x, head_dim, layer);
  const stored = net.state('keys', 'f32', [entries, head_dim]);
  const keys = scatter(net, 'keys', stored, key, net.positions('closed_entry', layer.rate));
  const projected = net.linear('q_proj', latent, net.matrix('wq_b.weight'), [heads, head_dim]);
  const q = net.rope('q', projected, net.rotation(layer.rope, TAIL_TURN));
  const weights = net.linear('weights', x, net.matrix('weights_proj.weight'), [heads]);
  const lengths = net.positions('closed_count', layer.rate);
  const { scores } = net.call(
    OPS.indexer_scores,
    { tokens, heads, head_dim, entries, scale: (head_dim * heads) ** -0.5 },
    { q, keys, weights, lengths },
    { scores: internal('scores') },
  );
  return parent.call(
    OPS.top_k,
    { rows: tokens, cols: entries, k: picks, has_lengths: true },
    { x: scores, lengths },
    { indices: 'selected' },
    { choice: { output: 'indices', range: [-1, entries - 1] }, either: { ties: ['highest', 'any'] } },
  ).indices;
}

/** One tensor holds a ring of recent positions and then the compressed entries. `indices` lists what a token sees. */
function visibleRows(
  parent: ModelNet,
  x: Value,
  latent: Value,
  config: DeepseekConfig,
  layer: DeepseekLayer,
): { kv: Value; indices: Value } {
  const net = parent.scope('attn', 'attn');
  const { kind, rate, rope } = layer;
  const window = Math.min(config.window, net.room.capacity);
  const ring = ringRows(net, window);
  const entries = kind === 'sliding' ? 0 : entryCount(net, layer);

  const projected = net.linear('kv_proj', x, net.matrix('wkv.weight'), [config.headDim]);
  const row = net.rope('kv', net.modelNorm('kv_norm', projected, 'kv_norm.weight'), net.rotation(rope, TAIL_TURN));
  let kv = net.state('cache', 'f32', [ring + entries, config.headDim]);
  if (kind !== 'sliding') {
    const entry = compress(net.scope('compressor', 'compressor'), x, config.headDim, layer);
    kv = scatter(net, 'cache_entries', kv, entry, net.positions('closed_entry', rate, ring));
  }
  kv = scatterToRing(net, 'cache', kv, row, ring);

  const selected = kind === 'sparse' ? selectEntries(parent, x, latent, config, layer) : undefined;
  const listed = { entries: selected ? config.indexer.picks : entries, has_selected: selected !== undefined };
  const { indices } = net.call(
    OPS.index_list,
    { tokens: net.tokens, window, ring, rate: Math.max(rate, 1), ...listed },
    { positions: net.positions(), selected },
    { indices: internal('indices') },
    selected ? {} : { either: NEVER_NEGATIVE },
  );
  return { kv, indices };
}

/** One vector for each position or entry is both key and value, for all heads. */
export function attention(parent: ModelNet, x: Value, config: DeepseekConfig, layer: DeepseekLayer): Value {
  const net = parent.scope('attn', 'attn');
  const { hidden, eps, heads, headDim: head_dim, queryRank, outputGroups: groups, outputRank: o_rank } = config;
  const rotation = net.rotation(layer.rope, TAIL_TURN);

  const wq_a = net.tensor('wq_a.weight', [queryRank, hidden], 'matrix');
  const q_norm = net.tensor('q_norm.weight', [queryRank], 'scale');
  const wq_b = net.tensor('wq_b.weight', [heads * head_dim, queryRank], 'matrix');
  const sizes = { heads, head_dim, eps, groups, o_rank, scale: head_dim ** -0.5 };
  const queries = latentQueries(net, { x, wq_a, q_norm, wq_b }, sizes, rotation);
  const { kv, indices } = visibleRows(parent, x, queries.qr, config, layer);

  const sinks = net.tensor('attn_sink', [heads], 'shift');
  const wo_a = net.groupedMatrix('wo_a.weight', groups, [groups * o_rank, (heads * head_dim) / groups]);
  const wo_b = net.tensor('wo_b.weight', [hidden, groups * o_rank], 'matrix');
  const attended = attendAndGroup(net, { q: queries.q, kv, indices, sinks, wo_a }, sizes, rotation);
  const out = parent.linear('mixer', attended.mid, wo_b);

  // A sparse layer makes the block's input `indices` from the block's stage `qr`.
  if (layer.kind === 'sparse') return out;
  const { positions, inv_freq } = rotation;
  net.offerBlock(
    DEEPSEEK_V4_ATTENTION,
    {
      ...sizes,
      tokens: net.tokens,
      hidden,
      q_rank: queryRank,
      rotary_dim: layer.rope.dims,
      capacity: kv.shape[0],
      picks: indices.shape[1],
    },
    { x, wq_a, q_norm, wq_b, positions, inv_freq, kv, indices, sinks, wo_a, wo_b },
    { ...queries, ...attended, out },
  );
  return out;
}
