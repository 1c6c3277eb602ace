import { EXP_OVERFLOW, type FaultOf, mapValues, valuesOf } from '@opdiff/harness/spec';
import type { KvCompressOperands as Operands, KvCompressParams as Params } from './kv-compress.ts';
import { blockSlots, pool, type Slot, slotsOf } from './pooling.ts';

type KnownFault = FaultOf<Params, Operands>;

function pooling(slotsAt: (position: number, p: Params) => Slot[]): KnownFault['outputs'] {
  return ({ inputs, params, arithmetic }) => ({
    y: pool(inputs, params, arithmetic, (position) => slotsAt(position, params)),
  });
}

/** Other slots for a closed block with overlap, which starts at `first`. */
function overlapping(slotsAt: (first: number, p: Params) => Slot[]): KnownFault['outputs'] {
  return pooling((position, p) => {
    const right = slotsOf(position, p);
    return p.overlap && right.length > 0 ? slotsAt(position + 1 - p.rate, p) : right;
  });
}

export const kvCompressFaults: KnownFault[] = [
  {
    name: 'ape-ignored',
    class: 'param ignored',
    looksLike: 'ape is not added to the logits',
    outputs: ({ inputs, reference }) => reference({ inputs: { ape: mapValues(inputs.ape, () => 0) } }),
  },
  {
    name: 'open-blocks-pooled',
    class: 'unused slots',
    looksLike: 'a token that closes no block pools its block all the same',
    outputs: pooling((position, p) => slotsOf(position - (position % p.rate) + p.rate - 1, p)),
  },
  {
    name: 'ring-wraps-by-block',
    class: 'recurrent state',
    looksLike: 'rows are s % rate (or s % (2·rate) with overlap), not s % ring',
    outputs: pooling((position, p) => slotsOf(position, { ...p, ring: p.overlap ? 2 * p.rate : p.rate })),
  },
  {
    name: 'halves-swapped',
    class: 'wiring',
    looksLike: 'this block gives its first halves, and the one before its second',
    outputs: overlapping((first, p) => [
      ...(first > 0 ? blockSlots(first - p.rate, 1, p) : []),
      ...blockSlots(first, 0, p),
    ]),
  },
  {
    name: 'previous-block-dropped',
    class: 'recurrent state',
    looksLike: 'with overlap, the block before is left out',
    outputs: overlapping((first, p) => blockSlots(first, 1, p)),
  },
  {
    name: 'first-block-wraps',
    class: 'window',
    looksLike: 'block 0 takes the end of the ring for the block before it',
    outputs: overlapping((first, p) => [...blockSlots(first - p.rate + p.ring, 0, p), ...blockSlots(first, 1, p)]),
  },
  {
    name: 'no-maximum',
    class: 'exponential overflow',
    looksLike: 'the largest logit is not subtracted before exp',
    outputs: ({ inputs, reference }) => {
      const logits = mapValues(inputs.logits, (logit) => (Math.abs(logit) > EXP_OVERFLOW ? Number.NaN : logit));
      return valuesOf(logits).some(Number.isNaN) ? reference({ inputs: { logits } }) : undefined;
    },
  },
];
