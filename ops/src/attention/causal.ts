/** What attention over a plain cache and over a paged one share: grouped heads, causal order and the window. */
import type { ParamsOf, SizeParam } from '@opdiff/harness/spec';
import { CONVENTIONS, roundUp, size } from '@opdiff/harness/spec';
import { ATTENTION_BOUND, AttentionSpec, HEAD_DIM, SCORE_SCALE } from './attend.ts';
import { OPTIONS, OPTIONS_BOUND, OUTPUT_SHAPES, repairWidths } from './options.ts';

/** The positions that a query sees. */
export interface Span {
  readonly first: number;
  readonly last: number;
}

/** The positions that each query sees. */
export function spansOf({ tokens, cache_len, window, causal }: CausalParams): (token: number) => Span {
  return (token) => {
    const last = cache_len + (causal ? token : tokens - 1);
    return { first: window > 0 ? Math.max(0, last - window + 1) : 0, last };
  };
}

/** While defaults are worked out, a size that waits on the asking one is missing. */
type Sizes = Readonly<Record<string, number | undefined>>;

const USUAL = { tokens: 3, cache_len: 10 };

/** The lengths, whose defaults shrink to fit `roomOf`: the positions that the cache holds, if that is known. */
export function causalLengths(roomOf: (sizes: Sizes) => number | undefined): Record<'tokens' | 'cache_len', SizeParam> {
  const room = (sizes: Sizes, taken: number): number => (roomOf(sizes) ?? Infinity) - taken;
  return {
    tokens: size('queries', {
      default: (sizes) => Math.max(1, Math.min(USUAL.tokens, room(sizes, sizes.cache_len ?? 0))),
      drawUpTo: 10,
      typical: [1],
    }),
    cache_len: size('positions before the first query', {
      default: (sizes) => Math.max(0, Math.min(USUAL.cache_len, room(sizes, sizes.tokens ?? USUAL.tokens))),
      min: 0,
      drawUpTo: 140,
      largest: 262_144,
      // With a mask, whose width follows it, a program cannot vary it.
      varying: true,
    }),
  };
}

/** The positions in use once the queries are in the cache. */
export function lengthOf({ cache_len = USUAL.cache_len, tokens = USUAL.tokens }: Partial<typeof USUAL>): number {
  return cache_len + tokens;
}

export const CAUSAL_HEADS = {
  heads: size('query heads', { default: ({ kv_heads = 2 }) => 3 * kv_heads, drawUpTo: 12, typical: [8, 16] }),
  kv_heads: size('heads of the cache', {
    default: ({ heads = 6 }) => (heads > 2 && heads % 2 === 0 ? 2 : 1),
    drawUpTo: 4,
    typical: [1, 2, 8],
  }),
  head_dim: HEAD_DIM,
};

export const CAUSAL_SETTINGS = {
  scale: SCORE_SCALE,
  window: size('positions that a query sees, itself included; 0 for all', {
    default: 0,
    min: 0,
    drawUpTo: 40,
    typical: [0],
  }),
  act_type: CONVENTIONS.act_type,
  ...OPTIONS,
};

export type CausalParams = ParamsOf<ReturnType<typeof causalLengths> & typeof CAUSAL_HEADS & typeof CAUSAL_SETTINGS>;

/** The sizes that a fused block has too. */
export type Reach = Pick<CausalParams, 'tokens' | 'heads' | 'kv_heads' | 'head_dim' | 'cache_len' | 'window'> &
  Partial<Pick<CausalParams, 'causal' | 'value_dim'>>;

export function causalProblem({ heads, kv_heads, causal, window }: Reach): string | undefined {
  if (causal === false && window > 0) {
    return 'with causal=false every query sees every key, so window must be 0: give a band as a mask';
  }
  if (heads % kv_heads === 0) return undefined;
  return `heads (${heads}) must be a multiple of kv_heads (${kv_heads}), such as ${roundUp(heads, kv_heads)}`;
}

export function repairCausal(params: CausalParams): Partial<CausalParams> {
  const { heads, kv_heads, causal, window } = params;
  return {
    ...repairWidths(params),
    ...(heads % kv_heads !== 0 && { heads: roundUp(heads, kv_heads) }),
    ...(!causal && window > 0 && { window: 0 }),
  };
}

export function causalWork({ tokens, heads, head_dim, value_dim = head_dim, cache_len, window }: Reach): number {
  return tokens * heads * (head_dim + value_dim) * Math.min(cache_len + tokens, window || Infinity);
}

/** By all the queries together. */
export function positionsSeen(sizes: Partial<Pick<Reach, 'tokens' | 'cache_len' | 'window'>>): number {
  const { tokens = USUAL.tokens, window = 0 } = sizes;
  return Math.min(lengthOf(sizes), window > 0 ? window + tokens - 1 : Infinity);
}

/** Each query counts only the positions that it sees. */
export function causalFlops(params: CausalParams): number {
  const span = spansOf(params);
  const queries = Array.from({ length: params.tokens }, (_, token) =>
    causalWork({ ...params, tokens: 1, cache_len: span(token).last }),
  );
  return 2 * queries.reduce((total, work) => total + work);
}

export abstract class CausalSpec extends AttentionSpec {
  override readonly bound = `${ATTENTION_BOUND}. ${OPTIONS_BOUND}`;
  override readonly outputShapes = OUTPUT_SHAPES;
  override readonly outputTypes = { lse: 'f32' } as const;
  override work = causalWork;
  override lacksTrig = ({ has_softcap }: CausalParams): boolean => !has_softcap;
}
