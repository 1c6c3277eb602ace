/**
 * Attention inputs for kernels of 16 bits, where a radius is a few percent. Every score is a power of two or zero, so that
 * no rounding hides a lost key, a wrong scale, a cap or a finite mask.
 */
import { isOddlyPlaced, powerOfTwoBelow, roundTo, turnOf } from '@opdiff/harness/spec';
import type { CachePlan, Profile } from './profiles.ts';

export const KEYS_SWEPT = 8;
export const SINK_WITHOUT_WEIGHT = -256;

function mostClasses({ tokens, heads, head_dim }: Pick<CachePlan, 'tokens' | 'heads' | 'head_dim'>): number {
  return Math.min(tokens * heads, 2 ** Math.floor(head_dim / 2));
}

/** Of the family `sweep`, over this many keys. */
export function sweepCover(
  sizes: Parameters<typeof mostClasses>[0],
  length: number,
): { length: number; turns: number } {
  return { length, turns: Math.ceil(length / KEYS_SWEPT / mostClasses(sizes)) };
}

/**
 * Keys fall into `period` classes, counted from the last, and each query sees only the keys of its own class. Two elements
 * spell each bit of a class: a query has 1 in one, and a key has a penalty in the other. The values of a class are one-hot
 * by position, so each output counts very few keys.
 */
function byClass(about: string, periodOf: (keys: number, classes: number) => number): Profile {
  const classesOf = (plan: CachePlan): { period: number; asked: number } => {
    const [most, { span }] = [mostClasses(plan), plan];
    const period = periodOf(span.last - span.first + 1, most);
    return { period, asked: Math.min(period, most) };
  };
  const spells = (kind: number, element: number): boolean => ((kind >> (element >> 1)) & 1) === (element & 1);
  const isUsed = (element: number, asked: number): boolean => element < 2 || element >> 1 < 32 - Math.clz32(asked - 1);
  return {
    about,
    probe(plan) {
      const { period, asked } = classesOf(plan);
      const penalty = -2 * powerOfTwoBelow(128 / plan.scale);
      return {
        query: (row, element) => Number(isUsed(element, asked) && spells(row % asked, element)),
        key(position, element) {
          const kind = (plan.span.last - position + period - ((turnOf(plan) * asked) % period)) % period;
          return isUsed(element, asked) && (kind >= asked || !spells(kind, element)) ? penalty : 0;
        },
        value(position, element) {
          const rank = Math.floor((plan.span.last - position) / period);
          return element === (rank + (position % period)) % plan.value_dim ? (isOddlyPlaced(position) ? -1 : 1) : 0;
        },
        sink: SINK_WITHOUT_WEIGHT,
      };
    },
  };
}

/** The first key scores `first`, and all others `rest`, in `width` equal terms each. */
function leading(
  about: string,
  partsOf: (scale: number) => readonly [q: number, first: number, rest: number],
  mostWidth: number,
): Profile {
  return {
    about,
    probe({ scale, head_dim, span }) {
      const [q, first, rest] = partsOf(scale);
      const width = Math.min(mostWidth, powerOfTwoBelow(head_dim));
      return {
        query: (_, element) => (element < width ? q : 0),
        key: (position, element) => (element >= width ? 0 : position === span.first ? first : rest),
        sink: width * scale * q * rest,
      };
    },
  };
}

export const PROBES: Readonly<Record<string, Profile>> = {
  sweep: byClass(`each query sees ${KEYS_SWEPT} keys alike, and the queries together see every key`, (keys) =>
    Math.ceil(keys / KEYS_SWEPT),
  ),
  one_hot: byClass('the queries share out all the keys, whose values are one-hot by position', (keys, classes) =>
    Math.min(classes, Math.ceil(keys / KEYS_SWEPT)),
  ),
  stretch: {
    about: `every query of every head sees the same stretch of keys alike, and each output counts ${KEYS_SWEPT} of them`,
    probe(plan) {
      const { value_dim, scale, span } = plan;
      const isLive = (position: number): boolean =>
        Math.floor((span.last - position) / (KEYS_SWEPT * value_dim)) === turnOf(plan);
      return {
        query: (_, element) => Number(element === 0),
        key: (position, element) => (element > 0 || isLive(position) ? 0 : -2 * powerOfTwoBelow(128 / scale)),
        value: (position, element) => (element !== position % value_dim ? 0 : isOddlyPlaced(position) ? -1 : 1),
        sink: SINK_WITHOUT_WEIGHT,
      };
    },
  },
  exact_scores: {
    about:
      'each query reads one element of the keys. The first key scores 0 and has no value, and the others −1 to −64',
    probe: ({ head_dim, scale, span }) => ({
      query: (row, element) => Number(element === head_dim - 1 - (row % head_dim)),
      key: (position, element) => (position === span.first ? 0 : -powerOfTwoBelow(2 ** ((element + 3) % 7) / scale)),
      value: (position) => Number(position !== span.first),
      sink: SINK_WITHOUT_WEIGHT,
    }),
  },
  creeping: {
    about: 'scores and values rise by 1 over all the keys, so every small rescale counts',
    probe({ scale, span }) {
      const shareAt = (position: number): number => (position - span.last) / (span.last - span.first + 1);
      return {
        query: (_, element) => Number(element === 0),
        key: (position, element) => (element === 0 ? roundTo('bf16', shareAt(position) / scale) : 0),
        value: (position) => roundTo('bf16', shareAt(position) + 0.5),
        sink: SINK_WITHOUT_WEIGHT,
      };
    },
  },
  long_tail: {
    about: 'the first key scores 0 and has no value, and the others 8 to 16 lower: only their small weights count',
    probe: ({ scale, span }) => ({
      query: (_, element) => Number(element === 0),
      key: (position, element) => (element > 0 || position === span.first ? 0 : -powerOfTwoBelow(16 / scale)),
      value: (position) => (position === span.first ? 0 : 256),
      sink: SINK_WITHOUT_WEIGHT,
    }),
  },
  huge: {
    about: 'equal scores, and values from 2¹⁷ to 2²⁰: a cap at the largest value of a narrower format shows',
    queryWidth: 0,
    values: [2 ** 17, 2 ** 20],
    pastF16: true,
  },
  far_above: {
    ...leading(
      'the first key scores over 500, and the others half as much; values reach 2,000. A cap on either shows',
      (scale) => [16, powerOfTwoBelow(64 / scale), powerOfTwoBelow(32 / scale)],
      1,
    ),
    values: [-2000, 2000],
  },
  far_below: leading(
    'the first key scores up to −3·10¹⁰, and the others twice as much: below any finite mask in use',
    () => [2 ** 15, -(2 ** 14), -(2 ** 15)],
    64,
  ),
};
