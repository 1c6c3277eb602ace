import type { Value } from '@opdiff/harness/program/graph';
import type { AttentionMixer, ConvMixer, DecoderConfig } from '../config/config.ts';
import type { Net } from '../net.ts';
import type { RowPart } from '../weights/weights.ts';
import { attention } from './attention.ts';
import { decoder } from './decoder.ts';
import type { Family } from './family.ts';

const ATTENTION = { queryNorm: 'q_layernorm.weight', keyNorm: 'k_layernorm.weight', output: 'out_proj.weight' };

/** out_proj(C ⊙ conv(B ⊙ z)), where B, C and z are the thirds of in_proj x. */
function shortConvolution(net: Net, x: Value, { width, bias }: ConvMixer): Value {
  const hidden = x.shape[1];
  const biased = (stage: string, tensor: string, compute: (stage: string) => Value, part?: RowPart): Value => {
    if (!bias) return compute(stage);
    const shift = net.tensor(`conv.${tensor}.bias`, [hidden * (part?.parts ?? 1)], 'shift', part);
    return net.combine(stage, compute(`${stage}_unbiased`), 'add', shift);
  };
  const project = (stage: string, input: Value, tensor: string, part?: RowPart): Value =>
    biased(stage, tensor, (name) => net.linear(name, input, `conv.${tensor}.weight`, [hidden], part), part);

  const b = project('conv.b', x, 'in_proj', { part: 0, parts: 3 });
  const c = project('conv.c', x, 'in_proj', { part: 1, parts: 3 });
  const z = project('conv.z', x, 'in_proj', { part: 2, parts: 3 });
  const input = net.combine('conv.input', b, 'multiply', z);
  const output = biased('conv.output', 'conv', (name) => net.convolve(name, input, 'conv.conv.weight', width));
  return project('mixer', net.combine('conv.gated', c, 'multiply', output), 'out_proj');
}

export function lfm2(config: DecoderConfig): Family {
  return decoder(config, {
    mixerNorm: 'operator_norm.weight',
    ffnNorm: 'ffn_norm.weight',
    // Despite its name, it comes after the last layer.
    finalNorm: 'model.embedding_norm.weight',
    ffn: { gate: 'feed_forward.w1.weight', up: 'feed_forward.w3.weight', down: 'feed_forward.w2.weight' },
    mix: (net, x, mixer) =>
      mixer.kind === 'conv' ? shortConvolution(net, x, mixer) : attention(net, x, mixer as AttentionMixer, ATTENTION),
  });
}
