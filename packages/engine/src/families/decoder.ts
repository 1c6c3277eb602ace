import type { Value } from '@opdiff/harness/program/graph';
import type { DecoderConfig, Mixer } from '../config/config.ts';
import type { ModelNet } from '../model-net.ts';
import { type AttentionTensors, attention } from './attention.ts';
import type { ModelFamily } from './family.ts';
import { type FfnTensors, feedForward } from './feed-forward.ts';

/** How a family with one pre-norm residual stream names its tensors, and what mixes its tokens. */
export interface DecoderParts extends AttentionTensors {
  readonly ffnNorm: string;
  readonly finalNorm: string;
  readonly ffn: FfnTensors;
  /** The family's mixer besides attention. Its last stage is `mixer`. */
  mix(net: ModelNet, x: Value, mixer: Mixer): Value;
}

/** The skeleton that LFM2, Llama and the Qwens share. */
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
      const fed = feedForward(net, net.modelNorm('ffn_norm', residual, parts.ffnNorm), config.ffn[index], parts.ffn);
      return net.combine('out', residual, 'add', fed);
    },
    leave: (net, x) => net.modelNorm('final_norm', x, parts.finalNorm),
  };
}
