import type { Family, Source } from '@opdiff/harness/spec';
import { constant, elements, FORMATS, integers, isSwept, oneOf, UNUSED, uniform } from '@opdiff/harness/spec';
import type { RouteOperands, RouteParams } from './expert-route.ts';
import { SCORELESS } from './routing.ts';

type RouteFamily = Family<RouteParams, RouteOperands>;

export const PICKS_SWEPT = 4;
/** It stays finite when a kernel rounds it to bf16. */
const LARGEST = FORMATS.bf16.largest;

const isHashed = ({ routing }: RouteParams): boolean => routing === 'hashed';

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
    suits: (p) => !isHashed(p),
    draw: ({ experts, picks }) => ({
      logits: uniform(0, 4),
      bias: uniform(-0.25, 0.25),
      [operand]: elements((i, stream) => (i % experts < experts - Math.max(picks - 1, 1) ? mask : stream.unit(i))),
    }),
  };
}

/** Tokens read the table's last rows, which list the last experts. What no token reads holds poison. */
function drawSwept(p: RouteParams): ReturnType<RouteFamily['draw']> {
  const { tokens, experts, picks, vocab } = p;
  const first = experts - picks;
  const logits = elements((i) => {
    const [token, pick] = [Math.floor(i / experts), (i % experts) - first];
    if (pick < 0) return isHashed(p) ? UNUSED : SCORELESS;
    // Scores of 32 and 64, beside which the radii of the others vanish.
    return isSwept(pick, picks, token, PICKS_SWEPT) ? 1024 * 4 ** (pick % 2) : SCORELESS;
  });
  if (!isHashed(p)) return { logits, bias: elements((expert) => Number(expert >= first)) };
  const table = elements((i) => (Math.floor(i / picks) < vocab - tokens ? UNUSED : first + (i % picks)));
  return { logits, table, token_ids: elements((token) => vocab - 1 - (token % vocab)) };
}

export const expertRouteFamilies: Record<string, RouteFamily> = {
  uniform: family('logits in ±4, biases in ±0.5', uniform(-4, 4), uniform(-0.5, 0.5)),
  negative_bias: family('every biased score is negative', uniform(-4, 4), uniform(-5, -3)),
  ties: family('four logits, each many times over, and no bias', oneOf([-1, 0, 0.5, 2]), constant(0)),
  large: family(
    'logits at which an exponential overflows f16 or f32',
    oneOf([1, 11, 21, 44, 89, 1000]),
    uniform(-1, 1),
  ),
  vanishing: {
    ...family(
      'every other expert has a score that underflows, or nearly',
      elements((i, stream) => (i % 2 === 0 ? stream.uniform(i, 0, 4) : stream.pick(i, [-20, -89, -1000]))),
      uniform(-0.25, 0.25),
    ),
    // Weights are well defined only if some chosen score is not lost in rounding.
    suits: (p) => !isHashed(p) && p.experts > 1,
  },
  sweep: {
    about: `the last experts are picked; ${PICKS_SWEPT} of them have a score, and the tokens together cover every pick`,
    draw: drawSwept,
  },
  masked: masking('most logits are −∞', 'logits', -Infinity),
  masked_bias: masking('most biases are −∞', 'bias', -Infinity),
  lowest_bias: { ...masking('most biases are the lowest finite bf16', 'bias', -LARGEST), pastF16: true },
  all_masked: family('every logit is −∞, so every weight is 0', constant(-Infinity), uniform(-0.5, 0.5)),
  far_below: { ...family('every bias is below −10³⁰', uniform(-4, 4), uniform(-3e38, -1e38)), pastF16: true },
  largest: {
    ...family(
      'logits of either sign, as large as bf16 holds',
      elements((i) => LARGEST * [1, -1, 0.25][i % 3]),
      uniform(-0.5, 0.5),
    ),
    pastF16: true,
    suits: (p) => !isHashed(p) && p.experts > 2,
  },
};
