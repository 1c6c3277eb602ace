import { reshaped } from '@opdiff/harness/program/graph';
import type { Params } from './deepseek-v4-attention.ts';
import { changed, instead, type Miswiring, skipped, together } from './miswiring.ts';

export const DEEPSEEK_MISWIRINGS: Miswiring<Params>[] = [
  {
    name: 'latent-norm-unweighted',
    stage: 'qr',
    looksLike: 'the norm of the latent leaves out q_norm',
    rewire: changed('qr', { params: { has_weight: false } }),
  },
  {
    name: 'norm-before-projection',
    stage: 'qr',
    looksLike: 'x is normed before wq_a, instead of the latent after it',
    rewire: instead((net, value, params) => {
      const projected = net.linear('projected', net.norm('x_normed', value('x'), params), value('wq_a'));
      const weight = reshaped(value('q_norm'), [1, params.q_rank]);
      // The weight is f32 whatever the activations are, and the reference reads either.
      return net.combine('qr', projected, 'multiply', { ...weight, dtype: projected.dtype });
    }),
  },
  {
    name: 'head-norm-dropped',
    stage: 'qn',
    looksLike: 'the heads of the query are not normed',
    rewire: skipped('qn', 'q_b'),
  },
  {
    name: 'norm-across-heads',
    stage: 'qn',
    looksLike: 'one norm spans all heads, instead of one for each',
    rewire: instead((net, value, params) => {
      const { tokens, heads, head_dim } = params;
      const normed = net.norm('all_heads', reshaped(value('q_b'), [tokens, heads * head_dim]), params);
      return net.copy('qn', reshaped(normed, [tokens, heads, head_dim]));
    }),
  },
  {
    name: 'raw-latent-projected',
    stage: 'qn',
    looksLike: 'wq_b reads the latent from before its norm',
    rewire: changed('q_b', { inputs: { x: 'q_a' } }),
  },
  {
    name: 'rope-on-head',
    stage: 'q',
    looksLike: 'rope turns the first elements of a head instead of the last',
    rewire: together(
      changed('q', { params: { placement: 'head' } }),
      changed('unturned', { params: { placement: 'head' } }),
    ),
  },
  {
    name: 'unturned-query-attends',
    stage: 'attn',
    looksLike: 'attention is bound to qn, the query from before rope',
    rewire: changed('context', { inputs: { q: 'qn' } }),
  },
  {
    name: 'inverse-rope-dropped',
    stage: 'attn',
    looksLike: 'the output of attention is not turned back',
    rewire: skipped('unturned', 'context'),
  },
  {
    name: 'inverse-rope-forward',
    stage: 'attn',
    looksLike: 'the output of attention is turned forward again instead of back',
    rewire: changed('unturned', { params: { inverse: false } }),
  },
  {
    name: 'first-group-for-all',
    stage: 'mid',
    looksLike: "every group of wo_a reads the first group's heads",
    rewire: instead((net, value, { tokens, heads, head_dim, groups, o_rank }) => {
      const cols = (heads * head_dim) / groups;
      const walk = { sizes: [tokens, groups, cols], strides: [groups * cols, 0, 1] } as const;
      const first = net.gather({ name: 'first_group' }, value('unturned'), walk);
      return net.grouped('mid', first, value('wo_a'), groups, o_rank);
    }),
  },
  {
    name: 'groups-interleaved',
    stage: 'out',
    looksLike: 'wo_b reads mid as [o_rank, groups]',
    rewire: instead((net, value, { tokens, groups, o_rank }) => {
      const walk = { sizes: [tokens, o_rank, groups], strides: [groups * o_rank, 1, o_rank] } as const;
      const interleaved = net.gather({ name: 'interleaved' }, value('mid'), walk);
      return net.linear('out', interleaved, value('wo_b'));
    }),
  },
];
