import type { Stage, Value } from '@opdiff/harness/program/graph';
import { gatedConvolution, LFM2_CONV_BLOCK } from '@opdiff/ops/blocks/lfm2-conv-block';
import type { ConvMixer, DecoderConfig } from '../config/config.ts';
import type { ModelNet } from '../model-net.ts';
import type { RowPart } from '../weights/weights.ts';
import { decoder } from './decoder.ts';
import type { ModelFamily } from './family.ts';

/** out_proj(C ⊙ conv(B ⊙ z)), where B, C and z are the thirds of in_proj x. */
function shortConvolution(layer: ModelNet, x: Value, { width, bias }: ConvMixer): Value {
  const [tokens, hidden] = x.shape;
  const net = layer.scope('conv', 'conv');
  const biasOf = (tensor: string, part?: RowPart): Value =>
    net.tensor(`${tensor}.bias`, [hidden * (part?.parts ?? 1)], 'shift', part);
  const project = (scope: ModelNet, stage: string, input: Value, tensor: string, part?: RowPart): Stage => {
    const y = scope.linear(bias ? `${stage}_unbiased` : stage, input, net.matrix(`${tensor}.weight`, part), [hidden]);
    return bias ? scope.combine(stage, y, 'add', biasOf(tensor, part)) : y;
  };

  const [b, c, z] = ['b', 'c', 'z'].map((name, part) => project(net, name, x, 'in_proj', { part, parts: 3 }));
  const taps = net.tensor('conv.weight', [hidden, 1, width], 'shift');
  const conv_state = net.state(bias ? 'output_unbiased_state' : 'output_state', 'f32', [width - 1, hidden]);
  const stages = gatedConvolution(net, { b, c, z, taps, conv_state }, bias ? biasOf('conv') : undefined);
  const out = project(layer, 'mixer', stages.gated, 'out_proj');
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
    output: 'out_proj.weight',
    ffnNorm: 'ffn_norm.weight',
    // Despite its name, it comes after the last layer.
    finalNorm: 'model.embedding_norm.weight',
    ffn: { gate: 'feed_forward.w1.weight', up: 'feed_forward.w3.weight', down: 'feed_forward.w2.weight' },
    mix: (net, x, mixer) => shortConvolution(net, x, mixer as ConvMixer),
  });
}
