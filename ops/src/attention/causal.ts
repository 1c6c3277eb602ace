/** What attention over a plain cache and over a paged one share: grouped heads, causal order and the window. */
import type { FormulaTensor, ParamsOf, SizeParam } from '@opdiff/harness/spec';
import { arange, CONVENTIONS, roundUp, size, tabulate } from '@opdiff/harness/spec';
import { attend, HEAD_DIM, type Lookup, type Method, SCORE_SCALE } from './attend.ts';

/** The positions that a query sees. */
export interface Span {
  readonly first: number;
  readonly last: number;
}

export type CausalInputs = Readonly<Record<'q' | 'cache_k' | 'cache_v', FormulaTensor>>;

/** One call of causal attention, with its rules apart so that a known fault can change one. */
export interface Causal extends CausalInputs, Omit<Lookup, 'seenBy'> {
  readonly method?: Method;
  /** A cache as [kv_heads, positions, head_dim]. */
  read(cache: FormulaTensor): FormulaTensor;
  /** Neither end falls from one query to the next. */
  span(token: number): Span;
}

/** The positions that each query sees. */
export function spansOf({ cache_len, window }: CausalParams): Causal['span'] {
  return (token) => {
    const last = cache_len + token;
    return { first: window > 0 ? Math.max(0, last - window + 1) : 0, last };
  };
}

export function attendCausally({ cache_k, cache_v, read, span, method, ...queries }: Causal): FormulaTensor {
  const caches = [read(cache_k), read(cache_v)];
  const seenBy: Lookup['seenBy'] = (first, count) => {
    const start = span(first).first;
    const length = Math.max(1, span(first + count - 1).last + 1 - start);
    const [keys, values] = caches.map((cache) => cache.narrow(1, start, length).unsqueeze(0));
    const end = (which: keyof Span): FormulaTensor => tabulate([count, 1, 1, 1], (token) => span(first + token)[which]);
    const positions = arange(length).add(start);
    return { keys, values, visible: positions.ge(end('first')).mul(positions.le(end('last'))) };
  };
  return attend({ ...queries, seenBy }, method);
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
