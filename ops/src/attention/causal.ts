/** What attention over a plain cache and over a paged one share: grouped heads, causal order and the window. */
import { CONVENTIONS, type ParamsOf, real, roundUp, type SizeParam, size } from '@opdiff/harness/spec';
import type { Lookup } from './attend.ts';
import type { Span } from './profiles.ts';

export const HEAD_DIM = size('elements of a head', {
  default: 64,
  drawUpTo: 136,
  typical: [64, 80, 96, 128, 256, 512],
});

export const SCORE_SCALE = real('multiplies q·k', {
  default: ({ head_dim }) => 1 / Math.sqrt(head_dim),
  draws: [0.03125, 0.3, 1],
  range: 'positive',
});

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
  cache_type: CONVENTIONS.cache_type,
};

export type CausalParams = ParamsOf<ReturnType<typeof causalLengths> & typeof CAUSAL_HEADS & typeof CAUSAL_SETTINGS>;

export function groupingProblem({ heads, kv_heads }: CausalParams): string | undefined {
  if (heads % kv_heads === 0) return undefined;
  return `heads (${heads}) must be a multiple of kv_heads (${kv_heads}), such as ${roundUp(heads, kv_heads)}`;
}

export function repairGrouping({ heads, kv_heads }: CausalParams): { heads?: number } {
  return heads % kv_heads === 0 ? {} : { heads: roundUp(heads, kv_heads) };
}

export function causalWork({ tokens, heads, head_dim, cache_len, window }: CausalParams): number {
  return 2 * tokens * heads * head_dim * Math.min(cache_len + tokens, window || Infinity);
}

/** The first position that the query at `position` sees. */
export function windowStart(position: number, window: number): number {
  return window > 0 ? Math.max(0, position - window + 1) : 0;
}

/** The positions that the last query sees. */
export function lastSpan({ cache_len, tokens, window }: CausalParams): Span {
  const last = cache_len + tokens - 1;
  return { first: windowStart(last, window), last };
}

/** The rules of causal attention, apart so that a known fault can change one. */
export interface CausalRules {
  /** The first and the last position that a query sees. */
  span(token: number): readonly [first: number, last: number];
  kvHeadOf(head: number): number;
  /** Where a position lives in the cache, in rows of `head_dim`. */
  rowAt(kvHead: number, position: number): number;
}

export function causalRules(params: CausalParams, rowAt: CausalRules['rowAt']): CausalRules {
  const { heads, kv_heads, cache_len, window } = params;
  return {
    span: (token) => [windowStart(cache_len + token, window), cache_len + token],
    kvHeadOf: (head) => Math.floor(head / (heads / kv_heads)),
    rowAt,
  };
}

export function causalRows({ span, kvHeadOf, rowAt }: CausalRules): Lookup['rowsOf'] {
  return (token, head) => {
    const [first, last] = span(token);
    const kvHead = kvHeadOf(head);
    const rows: number[] = [];
    for (let position = first; position <= last; position++) rows.push(rowAt(kvHead, position));
    return rows;
  };
}

export function positionsSeen({ tokens, cache_len, window }: CausalParams): number {
  return Math.min(cache_len + tokens, window > 0 ? window + tokens - 1 : Infinity);
}

/** Each query sees only the positions up to its own. */
export function causalFlops(params: CausalParams): number {
  const queries = Array.from({ length: params.tokens }, (_, token) =>
    causalWork({ ...params, tokens: 1, cache_len: params.cache_len + token }),
  );
  return 2 * queries.reduce((total, work) => total + work);
}
