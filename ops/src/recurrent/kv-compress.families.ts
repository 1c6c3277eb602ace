import type { FormulaFamily, Source, Stream } from '@opdiff/harness/spec';
import { constant, elements, isOddlyPlaced, isSwept, UNUSED, uniform } from '@opdiff/harness/spec';
import type { KvCompress, Params } from './kv-compress.ts';

export const SLOTS_SWEPT = 4;
/** A logit that leaves nothing of its exponential. */
const WEIGHTLESS = -1024;

export const halvesOf = ({ overlap }: Params): number => (overlap ? 2 : 1);

/**
 * Even tokens close a block: a later one first, then block 0, which has none before it, then any up to about a million
 * positions. Odd tokens stand anywhere in a block.
 */
function drawPositions({ tokens, rate }: Params, stream: Stream): Int32Array {
  return Int32Array.from({ length: tokens }, (_, token) => {
    const lastBlock = token < 4 ? 9 : Math.floor(2 ** 20 / rate);
    const block = token === 2 ? 0 : stream.integer(2 * token, 1, Math.max(lastBlock, 1));
    return block * rate + (token % 2 === 0 ? rate - 1 : stream.integer(2 * token + 1, 0, rate - 1));
  });
}

/** The rows of `width` channels that a position pools. */
function pooledRows(last: number, p: Params): number[] {
  const halves = halvesOf(p);
  if ((last + 1) % p.rate !== 0) return [];
  return Array.from(
    { length: Math.min(halves * p.rate, last + 1) },
    (_, age) => ((last - age) % p.ring) * halves + (age < p.rate ? halves - 1 : 0),
  );
}

/** Whatever no token pools holds poison. */
function family(about: string, low: number, high: number): FormulaFamily<KvCompress> {
  return {
    about,
    draw: (p, shared) => {
      const positions = drawPositions(p, shared);
      const used = new Set(Array.from(positions).flatMap((position) => pooledRows(position, p)));
      const whereUsed = (least: number, most: number): Source =>
        elements((index, stream) =>
          used.has(Math.floor(index / p.width)) ? stream.uniform(index, least, most) : UNUSED,
        );
      return { values: whereUsed(-2, 2), logits: whereUsed(low, high), ape: uniform(-1, 1), positions };
    },
  };
}

/** Where a pooled element lies: how many positions before the token's own, out of how many, and in which channel. */
type Slot = { readonly age: number; readonly slots: number; readonly channel: number };

/** The end of a block that holds the ring's last row, and has a block before it. */
const atRingEnd = ({ ring, rate }: Params): number => Math.ceil((2 * ring) / rate) * rate - 1;
const inFirstBlock = ({ rate }: Params): number => rate - 1;

/** Every token closes the same block. No format rounds these numbers, and whatever is not pooled holds poison. */
function probe(
  about: string,
  positionOf: (p: Params) => number,
  logitAt: (slot: Slot) => number,
  valueAt: (slot: Slot) => number,
): FormulaFamily<KvCompress> {
  return {
    about,
    draw: (p) => {
      const ages = new Map(pooledRows(positionOf(p), p).map((row, age) => [row, age]));
      const wherePooled = (at: (slot: Slot) => number): Source =>
        elements((index) => {
          const age = ages.get(Math.floor(index / p.width));
          return age === undefined ? UNUSED : at({ age, slots: ages.size, channel: index % p.width });
        });
      const positions = constant(positionOf(p));
      return { values: wherePooled(valueAt), logits: wherePooled(logitAt), ape: constant(0), positions };
    },
  };
}

/** The values of a channel's live slots take turns, so that none is their mean. Just below a power of two, an ulp is least. */
function sweep(about: string, terms: number): FormulaFamily<KvCompress> {
  return probe(
    about,
    atRingEnd,
    ({ age, slots, channel }) => (isSwept(slots - 1 - age, slots, channel, terms) ? 0 : WEIGHTLESS),
    ({ age, slots }) => 1.9375 * 4 ** (Math.floor(age / Math.ceil(slots / terms)) % 2),
  );
}

/** The first block has masked slots under overlap, which a finite mask would let win. */
function farBelow(about: string, level: number): FormulaFamily<KvCompress> {
  return probe(
    about,
    inFirstBlock,
    ({ age, slots, channel }) => (age === channel % slots ? -level / 2 : -level),
    ({ age }) => (isOddlyPlaced(age) ? -2 : 1),
  );
}

export const kvCompressFamilies: Record<string, FormulaFamily<KvCompress>> = {
  uniform: family('logits in ±3', -3, 3),
  large: family('logits at which an exponential overflows', 90, 96),
  negative: family('logits at which every exponential underflows', -116, -110),
  sweep: sweep(`each channel pools ${SLOTS_SWEPT} positions alike, and the channels together pool all`, SLOTS_SWEPT),
  lone: sweep('each channel pools one position', 1),
  exact_scores: probe(
    'the newest position has a logit of 0 and no value, and the one before it a logit from −1 to −8',
    atRingEnd,
    ({ age, channel }) => [0, -(2 ** (3 - (channel % 4)))][age] ?? WEIGHTLESS,
    ({ age }) => Number(age > 0),
  ),
  below_masks: farBelow('logits of −2¹⁵, and one of half that size in each channel', 2 ** 15),
  far_below: { ...farBelow('logits of −2⁴⁰, and one of half that size in each channel', 2 ** 40), pastF16: true },
};
