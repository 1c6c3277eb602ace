import type { Value } from '@opdiff/harness/program/graph';
import { type Dialect, gatedDeltaNet, SAFETENSORS_DIALECT } from '@opdiff/ops/blocks/gated-delta-net';
import { QWEN35_DELTA_BLOCK } from '@opdiff/ops/blocks/qwen35-delta-block';
import type { DecoderConfig, DeltaMixer } from '../config/config.ts';
import type { ModelNet } from '../model-net.ts';
import { decoder } from './decoder.ts';
import type { ModelFamily } from './family.ts';

/** The two ways in which checkpoints and their engines spell the same gated delta net. */
function dialectOf({ dialect }: DeltaMixer, eps: number): Dialect {
  return dialect === 'gguf'
    ? { unit: { eps, eps_mode: 'inside' }, rate_form: 'negated', head_order: 'tiled' }
    : SAFETENSORS_DIALECT;
}

function deltaMixer(layer: ModelNet, x: Value, mixer: DeltaMixer, { eps, hidden }: DecoderConfig): Value {
  const { keyHeads: key_heads, valueHeads: value_heads, keyDim: key_dim, valueDim: value_dim, convWidth } = mixer;
  const net = layer.scope('delta', 'linear_attn');
  const dialect = dialectOf(mixer, eps);
  const channels = 2 * key_heads * key_dim + value_heads * value_dim;
  const projection = (name: string, rows: number): Value => net.tensor(`${name}.weight`, [rows, hidden], 'matrix');
  const inputs = {
    x,
    state: net.state('state', 'f32', [value_heads, key_dim, value_dim]),
    conv_state: net.state('conv_state', 'f32', [convWidth - 1, channels]),
    in_proj_qkv: projection('in_proj_qkv', channels),
    taps: net.tensor('conv1d.weight', [channels, 1, convWidth], 'shift'),
    in_proj_a: projection('in_proj_a', value_heads),
    in_proj_b: projection('in_proj_b', value_heads),
    a_log: net.tensor('A_log', [value_heads], dialect.rate_form === 'log' ? 'shift' : 'negative'),
    dt_bias: net.tensor('dt_bias', [value_heads], 'shift'),
    in_proj_z: projection('in_proj_z', value_heads * value_dim),
    // The one norm of Qwen3.5 that scales by its plain weight.
    norm: net.tensor('norm.weight', [value_dim], 'scale'),
    out_proj: net.tensor('out_proj.weight', [hidden, value_heads * value_dim], 'matrix'),
  };
  const sizes = { tokens: net.tokens, hidden, key_heads, value_heads, key_dim, value_dim, width: convWidth, eps };
  const stages = gatedDeltaNet(net, inputs, sizes, dialect);
  const out = layer.linear('mixer', stages.gated, inputs.out_proj);
  if (dialect === SAFETENSORS_DIALECT) net.offerBlock(QWEN35_DELTA_BLOCK, sizes, inputs, { ...stages, out });
  return out;
}

/** Llama, Qwen2 and Qwen3 have attention alone. Qwen3.5 gates it, and has gated delta nets between. */
export function qwen(config: DecoderConfig): ModelFamily {
  return decoder(config, {
    mixerNorm: 'input_layernorm.weight',
    queryNorm: 'q_norm.weight',
    keyNorm: 'k_norm.weight',
    output: 'o_proj',
    ffnNorm: 'post_attention_layernorm.weight',
    finalNorm: 'model.norm.weight',
    ffn: { module: 'mlp', gate: 'gate_proj', up: 'up_proj', down: 'down_proj' },
    mix: (net, x, mixer) => deltaMixer(net, x, mixer as DeltaMixer, config),
  });
}
