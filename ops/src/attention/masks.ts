/** What a drawn mask holds, and the input families that are about the mask. */
import { isOddlyPlaced } from '@opdiff/harness/spec';
import type { Span } from './causal.ts';
import { KEYS_SWEPT, SINK_WITHOUT_WEIGHT } from './probes.ts';
import type { CachePlan, Profile } from './profiles.ts';

/** One element of a mask. */
export interface MaskPlace {
  readonly token: number;
  readonly position: number;
  /** What the query would see without the mask. */
  readonly span: Span;
  /** Uniform in [0, 1). */
  readonly chance: number;
}

const HIDDEN = -Infinity;

const biasOf = ({ chance }: MaskPlace): number => 4 * chance - 2;

/** Biases in ±2. A quarter of the keys are hidden, but never the last that a query sees. */
export function scatteredMask(place: MaskPlace): number {
  const isHidden = (place.chance * 2 ** 16) % 4 < 1 && place.position !== place.span.last;
  return isHidden ? HIDDEN : biasOf(place);
}

/** As shares of a query's keys. The three gaps beside them are equally long. */
const ISLANDS = [0.3, 0.65];
const ISLAND = 0.05;
/** Below the finite masks in use for f16, and past the range of an exponential both ways. */
const OFFSETS = [-(2 ** 15), 200, -200];
const EXACT_BIASES = [-8, -4, -16, -2];

const sweptPeriod = ({ span }: CachePlan): number => Math.ceil((span.last - span.first + 1) / KEYS_SWEPT);
const EQUAL_SCORES = { query: () => 0, key: () => 0, sink: SINK_WITHOUT_WEIGHT };

export const MASK_PROFILES: Readonly<Record<string, Profile>> = {
  masked_rows: {
    about: 'two queries in three see nothing: the mask hides all keys, or just those that they could have seen',
    mask(place) {
      const { token, position, span } = place;
      if (token % 3 === 1) return scatteredMask(place);
      return token % 3 === 2 && (position < span.first || position > span.last) ? 0 : HIDDEN;
    },
  },
  masked_tiles: {
    about: "the mask hides the first, the middle and the last 30% of each query's keys",
    mask(place) {
      const share = (place.position - place.span.first) / (place.span.last - place.span.first + 1);
      return ISLANDS.some((start) => share >= start && share < start + ISLAND) ? biasOf(place) : HIDDEN;
    },
  },
  mask_offsets: {
    about: 'whole rows of the mask lie near −32,768, 200 or −200, which hides nothing',
    // As in `very_negative`: few roundings of that size, and values that do not cancel.
    queryWidth: 2,
    values: [1, 2],
    mask: (place) => OFFSETS[place.token % OFFSETS.length] + scatteredMask(place),
  },
  mask_sweep: {
    about: `equal scores. The mask leaves each query ${KEYS_SWEPT} keys, whose values are one-hot by position`,
    mask: ({ token, position }, plan) => ((position + token) % sweptPeriod(plan) === 0 ? 0 : HIDDEN),
    probe: (plan) => ({
      ...EQUAL_SCORES,
      value(position, element) {
        const period = sweptPeriod(plan);
        const isHot = element === (Math.floor(position / period) + (position % period)) % plan.value_dim;
        return !isHot ? 0 : isOddlyPlaced(position) ? -1 : 1;
      },
    }),
  },
  exact_biases: {
    about: 'equal scores. The first key has no bias and no value, and the others a bias of −2 to −16',
    mask: ({ token, position }, { span }) => (position === span.first ? 0 : EXACT_BIASES[token % EXACT_BIASES.length]),
    probe: ({ span }) => ({ ...EQUAL_SCORES, value: (position) => Number(position !== span.first) }),
  },
};
