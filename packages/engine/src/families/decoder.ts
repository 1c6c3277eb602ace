import { elementCount } from '@opdiff/harness/dtype';
import type { Value } from '@opdiff/harness/program/graph';
import { OPS } from '@opdiff/ops/index';
import type { DecoderConfig, Mixer } from '../config/config.ts';
import type { Net } from '../net.ts';
import type { Family } from './family.ts';

/** How a family with one pre-norm residual stream names its tensors, and what mixes its tokens. */
export interface DecoderParts {
  readonly mixerNorm: string;
  readonly ffnNorm: string;
  readonly finalNorm: string;
  readonly ffn: { readonly gate: string; readonly up: string; readonly down: string };
  /** Its last stage is `mixer`. */
  mix(net: Net, x: Value, mixer: Mixer): Value;
}

function swiglu(net: Net, x: Value, { ffn, hidden }: DecoderConfig, tensors: DecoderParts['ffn']): Value {
  const gate = net.linear('mlp.gate', x, tensors.gate, [ffn]);
  const up = net.linear('mlp.up', x, tensors.up, [ffn]);
  const names = { y: { name: 'mlp.hidden', shape: gate.shape } };
  const { y } = net.builder.call(OPS.silu_mul, { count: elementCount(gate.shape) }, { gate, up }, names);
  return net.linear('ffn', y, tensors.down, [hidden]);
}

/** The skeleton that LFM2, Qwen3 and Qwen3.5 share. */
export function decoder(config: DecoderConfig, parts: DecoderParts): Family {
  return {
    embeddingTensor: 'model.embed_tokens.weight',
    outputTensor: 'lm_head.weight',
    residualShape: [config.hidden],
    enter: (_, embeddings) => embeddings,
    layer(model, index, x) {
      const net = model.scope(`layers.${index}`, `model.layers.${index}`);
      const mixed = parts.mix(net, net.norm('mixer_norm', x, parts.mixerNorm), config.layers[index]);
      const residual = net.combine('residual', x, 'add', mixed);
      const fed = swiglu(net, net.norm('ffn_norm', residual, parts.ffnNorm), config, parts.ffn);
      return net.combine('out', residual, 'add', fed);
    },
    leave: (net, x) => net.norm('final_norm', x, parts.finalNorm),
  };
}
