/** Qwen3.5's gated delta net up to its output projection, for the block and for the model. */

import type { Stage, Value } from '@opdiff/harness/program/graph';
import { GATED_NORM } from '../normalize/gated-norm.ts';
import { L2_NORM } from '../normalize/l2-norm.ts';
import { DELTA_GATES } from '../recurrent/delta-gates.ts';
import { GATED_DELTA_RULE } from '../recurrent/gated-delta-rule.ts';
import { asRows, internal, type Net } from './net.ts';

type WeightName = 'in_proj_qkv' | 'taps' | 'in_proj_a' | 'in_proj_b' | 'a_log' | 'dt_bias' | 'in_proj_z' | 'norm';
type Inputs = Readonly<Record<'x' | 'conv_state' | 'state' | WeightName, Value>>;
type Sizes = Readonly<Record<'key_heads' | 'value_heads' | 'key_dim' | 'value_dim' | 'eps', number>>;
type Mixed = Record<'qkv' | 'conv_state' | 'conv' | 'q' | 'k' | 'v', Stage>;

/** Checkpoints and their engines spell the same net in two ways. */
export interface Dialect {
  readonly unit: { readonly eps: number; readonly eps_mode: 'inside' | 'floor' };
  readonly rate_form: 'log' | 'negated';
  readonly head_order: 'grouped' | 'tiled';
}

export const SAFETENSORS_DIALECT: Dialect = {
  unit: { eps: 1e-6, eps_mode: 'inside' },
  rate_form: 'log',
  head_order: 'grouped',
};

/** Queries and keys of unit length, and values: the three parts of silu(conv(in_proj_qkv x)). */
function queriesKeysValues(net: Net, inputs: Inputs, sizes: Sizes, dialect: Dialect): Mixed {
  const { key_heads, value_heads, key_dim, value_dim } = sizes;
  const qkv = net.linear('qkv', inputs.x, inputs.in_proj_qkv);
  const convolved = net.convolve('conv', qkv, inputs.taps, inputs.conv_state);
  const conv = net.silu('conv_silu', convolved.y);
  const unit = (name: string, start: number): Stage => {
    const x = net.slice(name, conv, start, [key_heads, key_dim]);
    const names = { y: { name: `${name}_unit`, shape: x.shape } };
    return net.call(L2_NORM, { ...asRows(x), ...dialect.unit }, { x }, names).y;
  };
  const [q, k] = [unit('q', 0), unit('k', key_heads * key_dim)];
  const v = net.slice('v', conv, 2 * key_heads * key_dim, [value_heads, value_dim]);
  return { qkv, conv_state: convolved.state, conv, q, k, v };
}

/** How much of its state each head keeps, and how strongly it writes. */
function gates(net: Net, inputs: Inputs, { rate_form }: Dialect): Record<'log_decay' | 'beta', Stage> {
  const a = net.linear('a', inputs.x, inputs.in_proj_a);
  const b = net.linear('b', inputs.x, inputs.in_proj_b);
  const [tokens, heads] = a.shape;
  return net.call(
    DELTA_GATES,
    { tokens, heads, rate_form },
    { a, b, rate: inputs.a_log, dt_bias: inputs.dt_bias },
    { log_decay: 'log_decay', beta: 'beta' },
  );
}

export function gatedDeltaNet(
  net: Net,
  inputs: Inputs,
  sizes: Sizes,
  dialect: Dialect,
): Omit<Mixed, 'v'> & Record<'context' | 'state' | 'gated', Stage> {
  const { key_heads, value_heads, key_dim, value_dim, eps } = sizes;
  const { v, ...mixed } = queriesKeysValues(net, inputs, sizes, dialect);
  const heads = { key_heads, value_heads, key_dim, value_dim, head_order: dialect.head_order };
  const { y: context, state } = net.call(
    GATED_DELTA_RULE,
    { tokens: inputs.x.shape[0], ...heads, scale: key_dim ** -0.5 },
    { q: mixed.q, k: mixed.k, v, ...gates(net, inputs, dialect), state: inputs.state },
    { y: 'context', state: internal('state') },
  );
  const gate = net.linear('z', inputs.x, inputs.in_proj_z, [value_heads, value_dim]);
  const { y: gated } = net.call(
    GATED_NORM,
    { ...asRows(gate), eps },
    { x: context, gate, weight: inputs.norm },
    { y: { name: 'gated', shape: gate.shape } },
  );
  return { ...mixed, context, state, gated };
}
