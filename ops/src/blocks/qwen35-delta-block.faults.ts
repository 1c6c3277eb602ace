import { changed, instead, type Miswiring, skipped } from './miswiring.ts';
import type { Params } from './qwen35-delta-block.ts';

export const DELTA_MISWIRINGS: Miswiring<Params>[] = [
  {
    name: 'activation-dropped',
    stage: 'conv',
    looksLike: 'no SiLU follows the convolution',
    rewire: skipped('conv_silu', 'conv'),
  },
  {
    name: 'query-not-unit',
    stage: 'q',
    looksLike: 'the queries are not scaled to unit length',
    rewire: skipped('q_unit', 'q'),
  },
  {
    name: 'keys-normed-by-mean',
    stage: 'k',
    looksLike: 'the keys get an RMS norm instead of unit length',
    rewire: instead((net, value) => net.norm('k_unit', value('k'), { eps: 1e-6 })),
  },
  {
    name: 'queries-and-keys-swapped',
    stage: 'context',
    looksLike: 'the delta rule is bound to k as its query and to q as its key',
    rewire: changed('context', { inputs: { q: 'k_unit', k: 'q_unit' } }),
  },
  {
    name: 'gates-swapped',
    stage: 'context',
    looksLike: 'in_proj_a and in_proj_b change places',
    rewire: changed('beta', { inputs: { a: 'b', b: 'a' } }),
  },
  {
    name: 'values-skip-convolution',
    stage: 'context',
    looksLike: 'the values are taken from before the convolution',
    rewire: changed('v', { inputs: { x: 'qkv' } }),
  },
  {
    name: 'heads-tiled',
    stage: 'context',
    looksLike: 'value head h reads key head h % key_heads, as weights from a GGUF file need',
    rewire: changed('context', { params: { head_order: 'tiled' } }),
  },
  {
    name: 'gate-before-norm',
    stage: 'gated',
    looksLike: 'the gate is applied before the norm, as in Mamba-2',
    rewire: instead((net, value, params) => {
      const early = net.combine('early', value('context'), 'multiply', net.silu('z_silu', value('z')));
      return net.norm('gated', early, params, value('norm'));
    }),
  },
  {
    name: 'ungated-projected',
    stage: 'out',
    looksLike: 'out_proj is bound to the output of the delta rule, from before its norm and gate',
    rewire: changed('out', { inputs: { x: 'context' } }),
  },
];
