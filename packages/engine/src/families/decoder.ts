import { elementCount } from '@opdiff/harness/dtype';
import type { Value } from '@opdiff/harness/program/graph';
import { OPS } from '@opdiff/ops/index';
import type { DecoderConfig, Mixer } from '../config/config.ts';
import type { ModelNet } from '../model-net.ts';
import { type AttentionTensors, attention } from './attention.ts';
import type { ModelFamily } from './family.ts';

/** How a family with one pre-norm residual stream names its tensors, and what mixes its tokens. */
export interface DecoderParts extends AttentionTensors {
  readonly ffnNorm: string;
  readonly finalNorm: string;
  readonly ffn: { readonly gate: string; readonly up: string; readonly down: string };
  /** The family's mixer besides attention. Its last stage is `mixer`. */
  mix(net: ModelNet, x: Value, mixer: Mixer): Value;
}

function swiglu(net: ModelNet, x: Value, { ffn, hidden }: DecoderConfig, tensors: DecoderParts['ffn']): Value {
  const gate = net.linear('mlp.gate', x, net.matrix(tensors.gate), [ffn]);
  const up = net.linear('mlp.up', x, net.matrix(tensors.up), [ffn]);
  const names = { y: { name: 'mlp.hidden', shape: gate.shape } };
  const { y } = net.call(OPS.silu_mul, { count: elementCount(gate.shape) }, { gate, up }, names);
  return net.linear('ffn', y, net.matrix(tensors.down), [hidden]);
}

/** The skeleton that LFM2, Qwen3 and Qwen3.5 share. */
export function decoder(config: DecoderConfig, parts: DecoderParts): ModelFamily {
  return {
    embeddingTensor: 'model.embed_tokens.weight',
    outputTensor: 'lm_head.weight',
    residualShape: [config.hidden],
    enter: (_, embeddings) => embeddings,
    layer(model, index, x) {
      const net = model.scope(`layers.${index}`, `model.layers.${index}`);
      const mixer = config.layers[index];
      const mixed =
        mixer.kind === 'attention'
          ? attention(net, x, mixer, parts)
          : parts.mix(net, net.modelNorm('mixer_norm', x, parts.mixerNorm), mixer);
      const residual = net.combine('residual', x, 'add', mixed);
      const fed = swiglu(net, net.modelNorm('ffn_norm', residual, parts.ffnNorm), config, parts.ffn);
      return net.combine('out', residual, 'add', fed);
    },
    leave: (net, x) => net.modelNorm('final_norm', x, parts.finalNorm),
  };
}
