import { elementCount } from '@opdiff/harness/dtype';
import type { Value } from '@opdiff/harness/program/graph';
import { OPS } from '@opdiff/ops/index';
import type { AttentionMixer, DecoderConfig, DeltaMixer } from '../config/config.ts';
import { asRows, internal, type Net } from '../net.ts';
import { attention } from './attention.ts';
import { decoder } from './decoder.ts';
import type { Family } from './family.ts';

const ATTENTION = { queryNorm: 'q_norm.weight', keyNorm: 'k_norm.weight', output: 'o_proj.weight' };

interface Dialect {
  readonly unit: { readonly eps: number; readonly eps_mode: 'inside' | 'floor' };
  readonly rate_form: 'log' | 'negated';
  readonly head_order: 'grouped' | 'tiled';
}

/** The two ways in which checkpoints and their engines spell the same gated delta net. */
function dialectOf({ dialect }: DeltaMixer, eps: number): Dialect {
  return dialect === 'gguf'
    ? { unit: { eps, eps_mode: 'floor' }, rate_form: 'negated', head_order: 'tiled' }
    : { unit: { eps: 1e-6, eps_mode: 'inside' }, rate_form: 'log', head_order: 'grouped' };
}

/** Queries and keys of unit length, and values: the three parts of silu(conv(in_proj_qkv x)). */
function queriesKeysValues(net: Net, x: Value, mixer: DeltaMixer, eps: number): Record<'q' | 'k' | 'v', Value> {
  const { keyHeads, valueHeads, keyDim, valueDim, convWidth } = mixer;
  const keyWidth = keyHeads * keyDim;
  const projected = net.linear('qkv', x, 'in_proj_qkv.weight', [2 * keyWidth + valueHeads * valueDim]);
  const convolved = net.convolve('conv', projected, 'conv1d.weight', convWidth);
  const { y: mixed } = net.builder.call(
    OPS.activation,
    { count: elementCount(convolved.shape), curve: 'silu' },
    { x: convolved },
    { y: { name: 'conv_silu', shape: convolved.shape } },
  );
  const unit = (name: string, start: number): Value => {
    const part = net.slice(name, mixed, start, [keyHeads, keyDim]);
    const names = { y: { name: `${name}_unit`, shape: part.shape } };
    return net.builder.call(OPS.l2_norm, { ...asRows(part), ...dialectOf(mixer, eps).unit }, { x: part }, names).y;
  };
  return { q: unit('q', 0), k: unit('k', keyWidth), v: net.slice('v', mixed, 2 * keyWidth, [valueHeads, valueDim]) };
}

/** How much of its state each head keeps, and how strongly it writes. */
function gates(net: Net, x: Value, mixer: DeltaMixer, eps: number): Record<'log_decay' | 'beta', Value> {
  const heads = mixer.valueHeads;
  const { rate_form } = dialectOf(mixer, eps);
  return net.builder.call(
    OPS.delta_gates,
    { tokens: net.tokens, heads, rate_form },
    {
      a: net.linear('a', x, 'in_proj_a.weight', [heads]),
      b: net.linear('b', x, 'in_proj_b.weight', [heads]),
      rate: net.tensor('A_log', [heads], rate_form === 'log' ? 'shift' : 'negative'),
      dt_bias: net.tensor('dt_bias', [heads], 'shift'),
    },
    { log_decay: 'log_decay', beta: 'beta' },
  );
}

function gatedDeltaNet(layer: Net, x: Value, mixer: DeltaMixer, { eps, hidden }: DecoderConfig): Value {
  const { keyHeads: key_heads, valueHeads: value_heads, keyDim: key_dim, valueDim: value_dim } = mixer;
  const net = layer.scope('delta', 'linear_attn');
  const sizes = { tokens: net.tokens, key_heads, value_heads, key_dim, value_dim };
  const state = net.builder.state('state', 'f32', [value_heads, key_dim, value_dim]);
  const { y: recalled } = net.builder.call(
    OPS.gated_delta_rule,
    { ...sizes, scale: key_dim ** -0.5, head_order: dialectOf(mixer, eps).head_order },
    { ...queriesKeysValues(net, x, mixer, eps), ...gates(net, x, mixer, eps), state },
    { y: 'context', state: internal('state') },
  );
  const gate = net.linear('z', x, 'in_proj_z.weight', [value_heads, value_dim]);
  // The one norm of Qwen3.5 that scales by its plain weight.
  const weight = net.tensor('norm.weight', [value_dim], 'scale');
  const names = { y: { name: 'gated', shape: gate.shape } };
  const { y } = net.builder.call(OPS.gated_norm, { ...asRows(gate), eps }, { x: recalled, gate, weight }, names);
  return layer.linear('mixer', y, 'linear_attn.out_proj.weight', [hidden]);
}

/** Qwen3 has attention alone. Qwen3.5 gates it, and has gated delta nets between. */
export function qwen(config: DecoderConfig): Family {
  return decoder(config, {
    mixerNorm: 'input_layernorm.weight',
    ffnNorm: 'post_attention_layernorm.weight',
    finalNorm: 'model.norm.weight',
    ffn: { gate: 'mlp.gate_proj.weight', up: 'mlp.up_proj.weight', down: 'mlp.down_proj.weight' },
    mix: (net, x, mixer) =>
      mixer.kind === 'delta'
        ? gatedDeltaNet(net, x, mixer, config)
        : attention(net, x, mixer as AttentionMixer, ATTENTION),
  });
}
