import type { Family, Source } from '@opdiff/harness/spec';
import { constant, elements, FORMATS, integers, isSwept, oneOf, UNUSED, uniform } from '@opdiff/harness/spec';
import type { RouteOperands, RouteParams } from './expert-route.ts';
import { SCORELESS } from './expert-scores.ts';

type RouteFamily = Family<RouteParams, RouteOperands>;

export const PICKS_SWEPT = 4;
/** It stays finite when a kernel rounds it to bf16. */
const LARGEST = FORMATS.bf16.largest;

const isHashed = ({ routing }: RouteParams): boolean => routing === 'hashed';
const isSoftmax = ({ scoring }: RouteParams): boolean => scoring === 'softmax';
/** Two huge biases overflow a group's score, so those are only for cases that drop no group. */
const keepsAll = (p: RouteParams): boolean => p.groups_kept === p.groups;
/** A router without a bias may as well mask a group with 0 as with −∞, so long as no score vanishes. */
const mayVanish = (p: RouteParams): boolean => p.has_bias || keepsAll(p);
const hasBias = (p: RouteParams): boolean => p.has_bias && !isHashed(p);

function family(about: string, logits: Source, bias: Source): RouteFamily {
  return {
    about,
    draw: (p) => {
      if (!isHashed(p)) return { logits, bias };
      // The first token reads the table's last row.
      const token_ids = elements((t, stream) => (t === 0 ? p.vocab - 1 : stream.integer(t, 0, p.vocab - 1)));
      return { logits, table: integers(0, p.experts - 1), token_ids };
    },
  };
}

/** A mask in the logits or in the bias leaves the last few experts: one fewer than are picked, if it can. */
function masking(about: string, operand: 'logits' | 'bias', mask: number): RouteFamily {
  return {
    about,
    suits: (p) => (operand === 'bias' ? hasBias(p) : !isHashed(p) && mayVanish(p)),
    draw: ({ experts, picks }) => ({
      logits: uniform(0, 4),
      bias: uniform(-0.25, 0.25),
      [operand]: elements((i, stream) => (i % experts < experts - Math.max(picks - 1, 1) ? mask : stream.unit(i))),
    }),
  };
}

/**
 * It gives a score that no format rounds, and beside which the radii of zeros vanish: 32 or 64, or 1 before any
 * total.
 */
function clearLogit({ scoring }: RouteParams, place: number): number {
  return { sqrt_softplus: 1024 * 4 ** (place % 2), softmax: 0, sigmoid: 32 }[scoring];
}

/** Tokens read the table's last rows, which list the last experts. What no token reads holds poison. */
function drawSwept(p: RouteParams, terms: number): ReturnType<RouteFamily['draw']> {
  const { tokens, experts, picks, vocab } = p;
  const first = experts - picks;
  const logits = elements((i) => {
    const [token, pick] = [Math.floor(i / experts), (i % experts) - first];
    if (pick < 0) return isHashed(p) ? UNUSED : SCORELESS;
    return isSwept(pick, picks, token, terms) ? clearLogit(p, pick) : SCORELESS;
  });
  if (!isHashed(p)) return { logits, bias: elements((expert) => Number(expert >= first)) };
  const table = elements((i) => (Math.floor(i / picks) < vocab - tokens ? UNUSED : first + (i % picks)));
  return { logits, table, token_ids: elements((token) => vocab - 1 - (token % vocab)) };
}

/**
 * No bias, and logits below 0 but where `leaderAt` gives one. Groups are ranked back from the last, less the
 * token's index.
 */
function led(
  about: string,
  leaderAt: (rank: number, fromEnd: number, p: RouteParams) => number | undefined,
): RouteFamily {
  return {
    about,
    suits: (p) => p.grouping !== 'none',
    draw: (p) => {
      const size = p.experts / p.groups;
      const logits = elements((i, stream) => {
        const [token, back] = [Math.floor(i / p.experts), p.experts - 1 - (i % p.experts)];
        const rank = (Math.floor(back / size) + p.groups - (token % p.groups)) % p.groups;
        return leaderAt(rank, back % size, p) ?? stream.uniform(i, -1, 0);
      });
      return { logits, bias: constant(0) };
    },
  };
}

export const expertRouteFamilies: Record<string, RouteFamily> = {
  uniform: family('logits in ±4, biases in ±0.5', uniform(-4, 4), uniform(-0.5, 0.5)),
  negative_bias: family('every biased score is negative', uniform(-4, 4), uniform(-5, -3)),
  ties: family('four logits, each many times over, and no bias', oneOf([-1, 0, 0.5, 2]), constant(0)),
  large: {
    ...family('logits at which an exponential overflows f16 or f32', oneOf([1, 11, 21, 44, 89, 1000]), uniform(-1, 1)),
    suits: (p) => !isSoftmax(p) || mayVanish(p),
  },
  vanishing: {
    ...family(
      'every other expert has a score that underflows, or nearly',
      elements((i, stream) => (i % 2 === 0 ? stream.uniform(i, 0, 4) : stream.pick(i, [-20, -89, -1000]))),
      uniform(-0.25, 0.25),
    ),
    // Weights are well defined only if some chosen score is not lost in rounding.
    suits: (p) => !isHashed(p) && p.experts > 1 && mayVanish(p),
  },
  sweep: {
    about: `the last experts are picked; ${PICKS_SWEPT} of them have a score, and the tokens together cover every pick`,
    suits: mayVanish,
    draw: (p) => drawSwept(p, PICKS_SWEPT),
  },
  masked: masking('most logits are −∞', 'logits', -Infinity),
  masked_bias: masking('most biases are −∞', 'bias', -Infinity),
  lowest_bias: {
    ...masking('most biases are the lowest finite bf16', 'bias', -LARGEST),
    pastF16: true,
    suits: (p) => hasBias(p) && keepsAll(p),
  },
  all_masked: {
    ...family('every logit is −∞, so every weight is 0', constant(-Infinity), uniform(-0.5, 0.5)),
    suits: (p) => !isSoftmax(p) && mayVanish(p),
  },
  far_below: {
    ...family('every bias is below −10³⁰', uniform(-4, 4), uniform(-3e38, -1e38)),
    pastF16: true,
    suits: (p) => p.has_bias && keepsAll(p),
  },
  largest: {
    ...family(
      'logits of either sign, as large as bf16 holds',
      elements((i) => LARGEST * [1, -1, 0.25][i % 3]),
      uniform(-0.5, 0.5),
    ),
    pastF16: true,
    suits: (p) => !isHashed(p) && p.experts > 2 && !isSoftmax(p) && mayVanish(p),
  },
  negative: {
    ...family('logits whose exponentials all underflow', uniform(-114, -110), uniform(-0.5, 0.5)),
    suits: isSoftmax,
  },
  lone: {
    about: 'one of the picks has a score, and so all the weight',
    suits: (p) => p.scoring !== 'sqrt_softplus' && mayVanish(p),
    draw: (p) => drawSwept(p, 1),
  },
  every_expert: {
    about: `${PICKS_SWEPT} experts share a softmax, and the tokens together cover every expert`,
    suits: (p) => isSoftmax(p) && mayVanish(p),
    draw: ({ experts }) => ({
      logits: elements((i) => (isSwept(i % experts, experts, Math.floor(i / experts), PICKS_SWEPT) ? 0 : SCORELESS)),
      bias: constant(0),
    }),
  },
  last_groups: led(
    'the last expert of the last groups wins, and of earlier groups for later tokens',
    (rank, fromEnd, p) => (rank < p.groups_kept && fromEnd === 0 ? 3 : undefined),
  ),
  equal_leaders: led('the groups that win have two equal scores, and the others a lower pair', (rank, fromEnd, p) =>
    fromEnd > 1 ? undefined : rank < p.groups_kept ? 2 : 2 - fromEnd,
  ),
};
