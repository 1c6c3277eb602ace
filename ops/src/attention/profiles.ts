/** The input families that the three attentions share, as shapes of the scores. Element 0 of q and k sets the shape. */

import type { DType, Family, SomeOperands, Source, Stream } from '@opdiff/harness/spec';
import { constant, elements, FORMATS, roundTo, UNUSED } from '@opdiff/harness/spec';
import type { Span } from './causal.ts';
import type { MaskPlace } from './masks.ts';
import { PROBES } from './probes.ts';

interface Sizes {
  readonly tokens: number;
  readonly heads: number;
  readonly head_dim: number;
  readonly scale: number;
}

export interface Profile {
  readonly about: string;
  /** Added to every score, and to the sinks. */
  readonly level?: number;
  /** Added to the score of one position. */
  bias?(position: number, span: Span): number;
  /** How many leading elements of q are not zero. Default: all. */
  readonly queryWidth?: number;
  /** The range of the values. Default: ±1. */
  readonly values?: readonly [low: number, high: number];
  /** Added to the sinks. */
  readonly sinkLead?: number;
  /** Rows that lie before every query's window hold poison. */
  readonly poisonsPast?: boolean;
  readonly pastF16?: boolean;
  /** An element of the mask, for a family that is about it. */
  mask?(place: MaskPlace, plan: CachePlan): number;
  /** Gives every element of q, the caches and the sinks itself, in place of all the above. */
  probe?(plan: CachePlan): Probe;
}

interface Probe {
  /** Rows count the heads of the last token first. */
  query(row: number, element: number): number;
  key(position: number, element: number): number;
  /** Default: uniform. */
  value?(position: number, element: number): number;
  readonly sink: number;
}

/** A lead that leaves nothing of the other keys in f32. */
const LEAD = 128;

export const UNIFORM: Profile = { about: 'scores of about unit size, and sinks that hold about half the mass' };

export const PROFILES: Readonly<Record<string, Profile>> = {
  uniform: UNIFORM,
  rising: {
    about: 'scores rise with the position, so the running maximum keeps moving',
    bias: (position, { first, last }) => (12 * (Math.max(position, first) - last)) / (last - first + 1),
  },
  dominant_first: {
    about: 'the first key takes all the mass',
    bias: (position, { first }) => (position === first ? 0 : -LEAD),
  },
  dominant_last: {
    about: 'the last key takes all the mass',
    bias: (position, { last }) => (position === last ? 0 : -LEAD),
  },
  marked: {
    about: 'the keys at both ends, and the one just outside, outweigh the rest',
    bias: (position, { first, last }) => ([first - 1, first, last].includes(position) ? 6 : 0),
  },
  high: { about: 'scores near 200, whose exponentials overflow', level: 200 },
  low: { about: 'scores near −200, whose exponentials are zero', level: -200 },
  // f32 holds such a score to 1/128. A short q adds few roundings of that size, and positive values do not cancel.
  very_negative: { about: 'scores near −70,000, below any finite mask', level: -70_000, queryWidth: 2, values: [1, 2] },
  flat: { about: 'equal scores, and values near 200 whose sum overflows f16', queryWidth: 0, values: [190, 210] },
  high_sinks: { about: 'sinks so far above every score that their exponentials overflow', sinkLead: LEAD },
  behind_window: { about: "rows before the first query's window hold poison", poisonsPast: true },
  ...PROBES,
};

function isShaped({ level, bias }: Profile): boolean {
  return level !== undefined || bias !== undefined;
}

/** Element 0 of q. It takes part of a large level, so that the keys fit in f16. */
function lever({ level = 0 }: Profile): number {
  return Math.abs(level) > 1000 ? 256 : 2;
}

/** The element 0 of a key that adds about `score`. It is exact in every cache type. */
function steering(profile: Profile, score: number, scale: number): number {
  return roundTo('bf16', score / (scale * lever(profile)));
}

export function queries(profile: Profile, plan: CachePlan): Source {
  const { tokens, heads, head_dim } = plan;
  const probe = profile.probe?.(plan);
  return elements((index, stream) => {
    const [row, element] = [Math.floor(index / head_dim), index % head_dim];
    if (probe) return probe.query((tokens - 1 - Math.floor(row / heads)) * heads + (row % heads), element);
    if (element === 0 && isShaped(profile)) return lever(profile);
    return element < (profile.queryWidth ?? head_dim) ? stream.uniform(index, -2, 2) : 0;
  });
}

/** Keys in rows of `head_dim`, and values in rows of `value_dim`. `positionOf` says what a row holds, or −1 if it must not matter. */
export interface CachePlan extends Sizes {
  readonly value_dim: number;
  readonly cache_type?: DType;
  /** The last query's. */
  readonly span: Span;
  positionOf(row: number): number;
}

export type ElementAt = (index: number, stream: Stream) => number;

export function keyAt(profile: Profile, plan: CachePlan): ElementAt {
  const { head_dim, scale, span, positionOf } = plan;
  const probe = profile.probe?.(plan);
  const [low, high] = profile.queryWidth === 0 ? (profile.values ?? [-2, 2]) : [-2, 2];
  return (index, stream) => {
    const position = positionOf(Math.floor(index / head_dim));
    if (position < 0) return UNUSED;
    if (probe) return probe.key(position, index % head_dim);
    if (index % head_dim !== 0 || !isShaped(profile)) return stream.uniform(index, low, high);
    return steering(profile, (profile.level ?? 0) + (profile.bias?.(position, span) ?? 0), scale);
  };
}

export function valueAt(profile: Profile, plan: CachePlan): ElementAt {
  const { value_dim, positionOf } = plan;
  const [low, high] = profile.values ?? [-1, 1];
  const probe = profile.probe?.(plan);
  return (index, stream) => {
    const position = positionOf(Math.floor(index / value_dim));
    return position < 0 ? UNUSED : (probe?.value?.(position, index % value_dim) ?? stream.uniform(index, low, high));
  };
}

/** Each head's own, near the logarithm of the number of keys, so that it weighs about as much as they do together. */
export function sinks(profile: Profile, plan: CachePlan): Source {
  const { scale, span } = plan;
  if (profile.probe) return constant(profile.probe(plan).sink);
  const keyCount = span.last - span.first + 1;
  const level = scale * lever(profile) * steering(profile, profile.level ?? 0, scale) + (profile.sinkLead ?? 0);
  const logarithm = Math.LN2 * (32 - Math.clz32(keyCount));
  return elements((head, stream) => level + logarithm + stream.uniform(head, -1, 1));
}

export interface ProfileFamily<P, Drawn> extends Omit<Family<P, SomeOperands>, 'draw'> {
  draw(params: P, stream: Stream): Drawn;
}

export function profileFamily<P extends Sizes, Drawn>(
  profile: Profile,
  draw: (profile: Profile, params: P, stream: Stream) => Drawn,
): ProfileFamily<P, Drawn> {
  const farthest = Math.abs(profile.level ?? 0) + LEAD;
  return {
    about: profile.about,
    pastF16: profile.pastF16,
    independent: !isShaped(profile) && !profile.probe && !profile.mask,
    suits({ scale }) {
      // Within these scales, a probe's keys fit in f16, and so do its queries times scale·log₂e.
      if (profile.probe) return scale >= 2 ** -7 && scale <= 1;
      return !isShaped(profile) || steering(profile, farthest, scale) < FORMATS.f16.largest;
    },
    draw: (params, stream) => draw(profile, params, stream),
  };
}
