import type { Value } from '@opdiff/harness/program/graph';
import { gatedConvolution, LFM2_CONV_BLOCK } from '@opdiff/ops/blocks/lfm2-conv-block';
import type { ConvMixer, DecoderConfig } from '../config/config.ts';
import type { ModelNet } from '../model-net.ts';
import { decoder } from './decoder.ts';
import type { ModelFamily } from './family.ts';
import { projection } from './projection.ts';

/** out_proj(C ⊙ conv(B ⊙ z)), where B, C and z are the thirds of in_proj x. */
function shortConvolution(layer: ModelNet, x: Value, { width, bias }: ConvMixer): Value {
  const [tokens, hidden] = x.shape;
  const net = layer.scope('conv', 'conv');
  const [b, c, z] = ['b', 'c', 'z'].map((name, part) =>
    projection(net, name, x, { module: 'in_proj', bias, part: { part, parts: 3 } }, [hidden]),
  );
  const taps = net.tensor('conv.weight', [hidden, 1, width], 'shift');
  const conv_state = net.state(bias ? 'output_unbiased_state' : 'output_state', 'f32', [width - 1, hidden]);
  const convBias = bias ? net.tensor('conv.bias', [hidden], 'shift') : undefined;
  const stages = gatedConvolution(net, { b, c, z, taps, conv_state }, convBias);
  const out = projection(layer, 'mixer', stages.gated, { module: 'conv.out_proj', bias }, [hidden]);
  if (bias) return out;
  const in_proj = net.tensor('in_proj.weight', [3 * hidden, hidden], 'matrix');
  const inputs = { x, in_proj, taps, out_proj: net.tensor('out_proj.weight', [hidden, hidden], 'matrix'), conv_state };
  net.offerBlock(LFM2_CONV_BLOCK, { tokens, hidden, width }, inputs, { ...stages, out });
  return out;
}

export function lfm2(config: DecoderConfig): ModelFamily {
  return decoder(config, {
    mixerNorm: 'operator_norm.weight',
    queryNorm: 'q_layernorm.weight',
    keyNorm: 'k_layernorm.weight',
    output: 'out_proj',
    ffnNorm: 'ffn_norm.weight',
    // Despite its name, it comes after the last layer.
    finalNorm: 'model.embedding_norm.weight',
    ffn: { module: 'feed_forward', gate: 'w1', up: 'w3', down: 'w2' },
    mix: (net, x, mixer) => shortConvolution(net, x, mixer as ConvMixer),
  });
}
