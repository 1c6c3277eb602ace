/** DeepSeek-V4's attention, for the block and for the model. Between its two halves a model updates its cache. */

import type { Stage, Value } from '@opdiff/harness/program/graph';
import { NEVER_NEGATIVE } from '@opdiff/harness/spec';
import { SPARSE_ATTENTION } from '../attention/sparse-attention.ts';
import type { Net, RopeInputs } from './net.ts';

export const TAIL_TURN = { pairing: 'interleaved', placement: 'tail' } as const;

/** A normed low-rank latent, and from it queries that are normed head by head and then turned. */
export function latentQueries(
  net: Net,
  { x, wq_a, q_norm, wq_b }: Readonly<Record<'x' | 'wq_a' | 'q_norm' | 'wq_b', Value>>,
  { heads, head_dim, eps }: Readonly<Record<'heads' | 'head_dim' | 'eps', number>>,
  rotation: RopeInputs,
): Record<'qr' | 'qn' | 'q', Stage> {
  const qr = net.norm('qr', net.linear('q_a', x, wq_a), { eps }, q_norm);
  const qn = net.norm('qn', net.linear('q_b', qr, wq_b, [heads, head_dim]), { eps });
  return { qr, qn, q: net.rope('q', qn, rotation) };
}

/** Attention to the listed rows, and the first, grouped half of the output projection. */
export function attendAndGroup(
  net: Net,
  { wo_a, ...attended }: Readonly<Record<'q' | 'kv' | 'indices' | 'sinks' | 'wo_a', Value>>,
  {
    groups,
    o_rank,
    scale,
    negative_indices = true,
  }: Readonly<Record<'groups' | 'o_rank' | 'scale', number> & { negative_indices?: boolean }>,
  rotation: RopeInputs,
): Record<'attn' | 'mid', Stage> {
  const [tokens, heads, head_dim] = attended.q.shape;
  const sizes = { tokens, heads, head_dim, capacity: attended.kv.shape[0], picks: attended.indices.shape[1] };
  const options = negative_indices ? {} : { either: NEVER_NEGATIVE };
  const context = net.call(SPARSE_ATTENTION, { ...sizes, scale }, attended, { y: 'context' }, options).y;
  // The values were keys, so they came turned by their positions.
  const attn = net.rope('unturned', context, { ...rotation, inverse: true });
  return { attn, mid: net.grouped('mid', attn, wo_a, groups, o_rank) };
}
