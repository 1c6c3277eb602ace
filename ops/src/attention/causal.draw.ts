/** The input families of attention over a plain cache and over a paged one. */
import { mapRecord } from '@opdiff/harness/helpers';
import type { Family, SomeOperands, Source, Stream } from '@opdiff/harness/spec';
import { elements, FORMATS, isByteFloat, isQuant, powerOfTwoBelow, UNUSED } from '@opdiff/harness/spec';
import { withUnused } from '../sequences.ts';
import { type CachedSequence, lengthOfSequence } from './batch.ts';
import { type CausalParams, lengthOf, positionsSeen, type Span, spansOf } from './causal.ts';
import { MASK_PROFILES, scatteredMask } from './masks.ts';
import { KEYS_SWEPT, SINK_WITHOUT_WEIGHT, sweepCover } from './probes.ts';
import {
  type CachePlan,
  type ElementAt,
  keyAt,
  PROFILES,
  type Profile,
  type ProfileFamily,
  profileFamily,
  queries,
  sinks,
  valueAt,
} from './profiles.ts';

/** What a row of a cache holds. A row of no sequence is not in use. */
export interface Held {
  readonly position: number;
  readonly sequence: CachedSequence | undefined;
}

type Drawn = Record<'q' | 'cache_k' | 'cache_v' | 'sinks' | 'mask', Source> & Record<'k_scale' | 'v_scale', number[]>;

/**
 * A probe's is a power of two, which rounds nothing. All lie near 1 and below it, so that a kernel may fold them into q
 * or the output and stay within the range of f16.
 */
const PROBE_SCALE = 0.5;

function cacheScales({ probe }: Profile, { cache_type }: CausalParams, stream: Stream): [k: number, v: number] {
  if (!isByteFloat(cache_type)) return [1, 1];
  return probe ? [PROBE_SCALE, PROBE_SCALE] : [stream.uniform(0, 0.25, 0.45), stream.uniform(1, 0.55, 0.8)];
}

function cacheOf(numberAt: ElementAt, scale: number): Source {
  return elements(scale === 1 ? numberAt : (index, stream) => numberAt(index, stream) / scale);
}

function spanIn(params: CausalParams, { start, end, past }: CachedSequence, token: number): Span {
  return spansOf({ ...params, tokens: end - start, cache_len: past })(token - start);
}

/** A probe's mask hides nothing, unless the probe is about the mask. */
function maskOf(profile: Profile, params: CausalParams, plan: CachePlan, sequences: readonly CachedSequence[]): Source {
  const maskAt = profile.mask ?? (profile.probe ? () => 0 : scatteredMask);
  const length = lengthOf(params);
  return (target, stream) => {
    const spans = sequences.flatMap((sequence) =>
      Array.from({ length: sequence.end - sequence.start }, (_, own) => spanIn(params, sequence, sequence.start + own)),
    );
    const fill = elements((index) => {
      const [token, position] = [Math.floor(index / length), index % length];
      if (token >= spans.length) return UNUSED;
      return maskAt({ token, position, span: spans[token], chance: stream.unit(index) }, plan);
    });
    fill(target, stream);
  };
}

/** Every input but those that say where positions lie. Rows that are not in use hold poison. */
export function drawCausal(
  profile: Profile,
  params: CausalParams,
  stream: Stream,
  sequences: readonly CachedSequence[],
  heldAt: (row: number) => Held,
): Drawn {
  const longest = sequences.reduce((a, b) => (lengthOfSequence(b) > lengthOfSequence(a) ? b : a));
  const span = spanIn(params, longest, longest.end - 1);
  // A profile is laid out for the longest sequence. The others get its end.
  const positionOf = (row: number): number => {
    const { position, sequence } = heldAt(row);
    if (sequence === undefined || position >= lengthOfSequence(sequence)) return -1;
    const first = profile.poisonsPast ? spanIn(params, sequence, sequence.start).first : 0;
    return position < first ? -1 : position + lengthOfSequence(longest) - lengthOfSequence(sequence);
  };
  const plan = { ...params, span, positionOf };
  const [kScale, vScale] = cacheScales(profile, params, stream.fork('scales'));
  const { end } = sequences[sequences.length - 1];
  const q = queries(profile, plan);
  return {
    q: end < params.tokens ? withUnused(q, (token) => token >= end) : q,
    cache_k: cacheOf(keyAt(profile, plan), kScale),
    cache_v: cacheOf(valueAt(profile, plan), vScale),
    k_scale: [kScale],
    v_scale: [vScale],
    sinks: sinks(profile, plan),
    mask: maskOf(profile, params, plan, sequences),
  };
}

const EVERY_CODE: Profile = {
  about: 'equal scores, and values that go through every finite FP8 code',
  probe({ cache_type = 'f32', value_dim }) {
    const codeAt = isByteFloat(cache_type) ? FORMATS[cache_type].decode : Number;
    const value = (position: number, element: number): number => {
      const code = codeAt((position * value_dim + element) % 256);
      return Number.isFinite(code) ? code * PROBE_SCALE : 0;
    };
    return { query: () => 0, key: () => 0, value, sink: 0 };
  },
};

/** A kernel may unpack its keys in another way than its values. */
const KEY_CODES: Profile = {
  about: "each query reads one element of the keys, which go through e4m3's codes. The first key is 0 and has no value",
  probe({ head_dim, scale, span }) {
    // Signs alternate, and the last code is NaN.
    const keyOf = (element: number): number =>
      FORMATS.fp8_e4m3.decode((element % 127) + 128 * (element % 2)) * PROBE_SCALE;
    // It brings the score near 1, as far as f16 has room.
    const leverOf = (key: number): number => Math.min(2 ** 13, powerOfTwoBelow(2 / (scale * Math.abs(key || 1))));
    return {
      query: (row, element) => (element === row % head_dim ? leverOf(keyOf(element)) : 0),
      key: (position, element) => (position === span.first ? 0 : keyOf(element)),
      value: (position) => Number(position !== span.first),
      sink: SINK_WITHOUT_WEIGHT,
    };
  },
};

const TINY_VALUES: Profile = {
  about: 'values in ±2⁻¹², whose blocks have scales that are subnormal in f16',
  values: [-(2 ** -12), 2 ** -12],
};

/** One family for each profile. The sweeps know how many turns they take. */
export function causalFamilies<P extends CausalParams, D>(
  draw: (profile: Profile, params: P, stream: Stream) => D,
): Record<string, ProfileFamily<P, D>> {
  const familyOf = (profile: Profile, isMeant: (params: P) => boolean): ProfileFamily<P, D> => {
    const family = profileFamily(profile, draw);
    return { ...family, suits: (params) => isMeant(params) && family.suits?.(params) !== false };
  };
  // A block's scale is an f16, and FP8 saturates.
  const canHold = ({ pastF16 }: Profile, { cache_type }: P): boolean =>
    !pastF16 || !(isQuant(cache_type) || isByteFloat(cache_type));
  const families = mapRecord(PROFILES, (profile) => familyOf(profile, (params) => canHold(profile, params)));
  const byStretches: Family<P, SomeOperands>['cover'] = (params) => {
    const length = positionsSeen(params);
    return { length, turns: Math.ceil(length / KEYS_SWEPT / params.value_dim) };
  };
  return {
    ...families,
    sweep: { ...families.sweep, cover: (params) => sweepCover(params, positionsSeen(params)) },
    stretch: { ...families.stretch, cover: byStretches },
    ...mapRecord(MASK_PROFILES, (profile) => familyOf(profile, ({ has_mask }) => has_mask)),
    tiny_values: familyOf(TINY_VALUES, ({ cache_type }) => isQuant(cache_type)),
    every_code: familyOf(EVERY_CODE, ({ cache_type }) => isByteFloat(cache_type)),
    key_codes: familyOf(KEY_CODES, ({ cache_type }) => cache_type === 'fp8_e4m3'),
  };
}
