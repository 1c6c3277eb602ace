import type { LazyTensor } from '@opdiff/checkpoints/checkpoint';
import { cached } from '@opdiff/harness/helpers';
import { tensorOfValues } from '@opdiff/harness/tensor';
import type { AttentionMixer, DecoderConfig } from '../config/config.ts';
import type { TensorFacts } from '../config/gguf.ts';
import { slowdown } from '../config/rope.ts';
import { ggufName, ROPE_DIVISORS } from '../weights/gguf-names.ts';
import type { TensorStore } from '../weights/store.ts';
import { stacked, type Weight } from '../weights/weights.ts';

function attentionOf({ layers }: DecoderConfig): AttentionMixer {
  return layers.filter((mixer) => mixer.kind === 'attention')[0];
}

/** What the tensors of this model's GGUF file would tell. */
export function tensorFacts(config: DecoderConfig): TensorFacts {
  const { vocab, tied, ffn } = config;
  const { qkvBias, outputBias, rope } = attentionOf(config);
  const ffnBias = ffn.some((each) => each.kind === 'dense' && each.bias);
  return { vocab, tied, qkvBias, outputBias, ffnBias, ropeDivisors: rope.scaling?.kind === 'llama3' };
}

/** The divisors are not drawn: they follow from the scaling in `config`. */
export function withRopeDivisors(store: TensorStore, config: DecoderConfig): TensorStore {
  const { rope } = attentionOf(config);
  const divisors = Array.from({ length: rope.dims / 2 }, (_, pair) => 1 / slowdown(rope, pair));
  return (request) =>
    request.name === ROPE_DIVISORS
      ? { ...store(request), read: async () => tensorOfValues('f32', request.shape, divisors) }
      : store(request);
}

/** Under GGUF's names, with the experts stacked, and without the middle axis of convolution taps. */
export function ggufTensors({ family }: DecoderConfig, tensors: readonly Weight[]): LazyTensor[] {
  const groups = new Map<string, Weight[]>();
  for (const tensor of tensors) cached(groups, ggufName(family, tensor.name).split('[')[0], () => []).push(tensor);
  return [...groups].map(([name, members]) => {
    if (name.includes('_exps.')) return stacked(name, members);
    const [{ shape, ...rest }] = members;
    return { ...rest, name, shape: shape.length === 3 ? [shape[0], shape[2]] : shape };
  });
}
