import type { Arithmetic, Bounded, InputsOf } from '@opdiff/harness/spec';
import { bounded, softmaxWeights, sum, valuesOf, weightedMeanRadius } from '@opdiff/harness/spec';
import { add, operand } from '../estimate.ts';
import type { KvCompressOperands as Operands, KvCompressParams as Params } from './kv-compress.ts';

/** Where the `width` channels of one pooled position start: in `values` and `logits`, and in `ape`. */
export interface Slot {
  readonly at: number;
  readonly apeAt: number;
}

/** The slots of the block that starts at `first`. Without overlap there is only half 0. */
export function blockSlots(first: number, half: number, { rate, width, ring, overlap }: Params): Slot[] {
  const channels = overlap ? 2 * width : width;
  return Array.from({ length: rate }, (_, i) => ({
    at: ((first + i) % ring) * channels + half * width,
    apeAt: i * channels + half * width,
  }));
}

/** What a position pools: nothing, unless it closes a block. */
export function slotsOf(position: number, p: Params): Slot[] {
  if ((position + 1) % p.rate !== 0) return [];
  const first = position + 1 - p.rate;
  if (!p.overlap) return blockSlots(first, 0, p);
  return [...(first > 0 ? blockSlots(first - p.rate, 0, p) : []), ...blockSlots(first, 1, p)];
}

/** For each token and channel, the mean of its slots' values under the softmax of their logits. */
export function pool(
  inputs: InputsOf<Operands>,
  { tokens, width }: Params,
  arithmetic: Arithmetic,
  slotsAt: (position: number) => readonly Slot[],
): Bounded {
  const [values, logits, ape] = [inputs.values, inputs.logits, inputs.ape].map(valuesOf);
  const y = bounded(tokens * width);
  for (let token = 0; token < tokens; token++) {
    const slots = slotsAt(inputs.positions.data[token]);
    if (slots.length === 0) continue;
    const scores = bounded(slots.length);
    const pooled = new Float64Array(slots.length);
    for (let channel = 0; channel < width; channel++) {
      for (const [i, { at, apeAt }] of slots.entries()) {
        const score = add(operand(logits[at + channel], arithmetic), operand(ape[apeAt + channel], arithmetic));
        scores.value[i] = score.value;
        scores.radius[i] = score.radius;
        pooled[i] = values[at + channel];
      }
      const softmax = softmaxWeights(scores.value, scores.radius, arithmetic);
      const terms = softmax.weights.map((weight, i) => weight * pooled[i]);
      y.value[token * width + channel] = sum(terms);
      y.radius[token * width + channel] = weightedMeanRadius(softmax, pooled, terms, arithmetic);
    }
  }
  return y;
}
