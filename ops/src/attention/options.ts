/** The conventions that attention over a plain cache and over a paged one share, and the operands that they bring. */
import type { FormulaTensor, ParamsOf } from '@opdiff/harness/spec';
import { ANY_CACHE_TYPE, BLOCKS, convention, FP8_TYPES, real, roundUp, size } from '@opdiff/harness/spec';
import type { Lookup } from './attend.ts';

export const OPTIONS = {
  cache_type: ANY_CACHE_TYPE,
  causal: convention('a query sees no later position. If false, every query sees every key, and window is 0', [
    true,
    false,
  ]),
  has_softcap: convention('a scaled score s becomes softcap · tanh(s / softcap)', [false, true]),
  softcap: real('what no score exceeds', { default: 50, draws: [0.75, 4, 30], range: 'positive', when: 'has_softcap' }),
  has_mask: convention('mask[t, s] is added to the score of position s, after the cap; −∞ hides it', [false, true]),
  has_value_dim: convention('values and outputs have a width of their own', [false, true]),
  value_dim: size('elements of a value', {
    // As DeepSeek has 128 to 192.
    default: ({ head_dim, has_value_dim }) => (has_value_dim ? Math.ceil((2 * head_dim) / 3) : head_dim),
    drawUpTo: 136,
    typical: [64, 128, 512],
    added: true,
    when: 'has_value_dim',
  }),
  has_lse: convention('lse is a second output', [false, true]),
};

export type Options = ParamsOf<typeof OPTIONS> &
  Readonly<Record<'tokens' | 'heads' | 'head_dim' | 'cache_len', number>>;

export const OPTIONS_FORMULA = [
  'score[t, h, s] = cap(scale · q[t, h]·k[s]) + mask[t, s], where cap(x) = softcap · tanh(x / softcap) if has_softcap, and else x',
  'lse[t, h] = ln Σ exp(score), with any sink as one more term. A sink is neither capped nor masked',
  'A query that sees nothing has y = 0, and without a sink lse = −∞',
];

export const OPTIONS_BOUND =
  "A cap adds softcap times the radius of a tanh to e. lse is off by ln Σ p·exp(e) + the top score's radius + R(w)/Z + 8u·(2 + |m| + ln Z) + one rounding of w. " +
  'A kernel that declares q8 activations may quantize q, if the cache is q8_0 or q4_0';

const CACHE_SCALE = { shape: [1], type: 'f32', when: { cache_type: FP8_TYPES } } as const;

export const OPTION_INPUTS = {
  k_scale: CACHE_SCALE,
  v_scale: CACHE_SCALE,
  mask: {
    shape: ({ tokens, cache_len }: Options) => ({ tokens, 'cache_len + tokens': cache_len + tokens }),
    type: 'f32',
    when: 'has_mask',
  },
} as const;

/** The last axis of the values and of `y`. */
export function valueAxis({ has_value_dim, value_dim, head_dim }: Options): Record<string, number> {
  return has_value_dim ? { value_dim } : { head_dim };
}

export const OUTPUT_SHAPES = {
  y: (params: Options) => ({ tokens: params.tokens, heads: params.heads, ...valueAxis(params) }),
  lse: { shape: ['tokens', 'heads'], when: 'has_lse' },
};

export type OptionInputs = Readonly<Partial<Record<keyof typeof OPTION_INPUTS, FormulaTensor>>>;

export function settingsOf(params: Options & { scale: number }): Pick<Lookup, 'scale' | 'softcap' | 'has_lse'> {
  const { scale, has_softcap, softcap, has_lse } = params;
  return { scale, softcap: has_softcap ? softcap : undefined, has_lse };
}

/** Heads in whole blocks of the cache's format. Values that had a width of their own keep one. */
export function repairWidths({ cache_type, head_dim, value_dim }: Options): Partial<Options> {
  const block = BLOCKS[cache_type].elements;
  const [keys, values] = [roundUp(head_dim, block), roundUp(value_dim, block)];
  if (keys === head_dim && values === value_dim) return {};
  return { head_dim: keys, value_dim: values === keys && value_dim !== head_dim ? values + block : values };
}
