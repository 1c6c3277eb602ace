/** The mistakes that attention and paged_attention share. */
import { type Mistake, maskedWith, spoiledWhere } from './attend.faults.ts';
import { type CausalParams, type CausalRules, causalRows, windowStart } from './causal.ts';
import { FINITE_FLOOR, TILE } from './softmax.faults.ts';

export type RulesOf<P, I> = (params: P, inputs: I) => CausalRules;

/** A fault as a change to one of the rules. */
export interface RuleMistake<P, I> extends Omit<Mistake<P, I>, 'change'> {
  change(params: P, rules: CausalRules, inputs: I): Partial<CausalRules> | undefined;
}

function withWindow({ cache_len }: CausalParams, window: number): Partial<CausalRules> {
  return { span: (token) => [windowStart(cache_len + token, window), cache_len + token] };
}

const RULE_MISTAKES: readonly RuleMistake<CausalParams, unknown>[] = [
  {
    name: 'kv-head-by-modulo',
    class: 'head mapping',
    looksLike: 'head h reads kv head h % kv_heads',
    change: ({ kv_heads }) => ({ kvHeadOf: (head) => head % kv_heads }),
  },
  {
    name: 'head-ratio-padded',
    class: 'head mapping',
    looksLike: 'the number of heads for each kv head is rounded up to a power of two',
    change: ({ heads, kv_heads }) => ({ kvHeadOf: (head) => head >> Math.ceil(Math.log2(heads / kv_heads)) }),
  },
  {
    name: 'window-ignored',
    class: 'window',
    looksLike: 'the window is ignored',
    change: (params) => (params.window > 0 ? withWindow(params, 0) : undefined),
  },
  {
    name: 'window-one-long',
    class: 'window',
    looksLike: 'the window holds one position too many',
    change: (params) => (params.window > 0 ? withWindow(params, params.window + 1) : undefined),
  },
  {
    name: 'decode-window-one-short',
    class: 'window',
    looksLike: 'the window holds one position too few when there is one query',
    change: (params) => (params.window > 1 && params.tokens === 1 ? withWindow(params, params.window - 1) : undefined),
  },
  {
    name: 'window-of-first-query',
    class: 'window',
    looksLike: "every query's window starts where the first query's does",
    change: (_, { span }) => ({ span: (token) => [span(0)[0], span(token)[1]] }),
  },
  {
    name: 'past-forgotten',
    class: 'window',
    looksLike: 'query t stands at position t: cache_len is forgotten',
    change: (params) => withWindow({ ...params, cache_len: 0 }, params.window),
  },
  {
    name: 'not-causal',
    class: 'window',
    looksLike: 'a query also sees the queries after it',
    change: ({ tokens }, { span }) => ({ span: (token) => [span(token)[0], span(tokens - 1)[1]] }),
  },
  {
    name: 'own-key-left-out',
    class: 'window',
    looksLike: 'a query does not see its own position',
    change: (_, { span }) => ({ span: (token) => [span(token)[0], span(token)[1] - 1] }),
  },
];

/** `room` gives the positions that a kernel can read without leaving the cache's last tile or block. */
export function causalMistakes<P extends CausalParams, I>(
  rulesOf: RulesOf<P, I>,
  room: (params: P) => number,
  ownMistakes: readonly RuleMistake<P, I>[],
): Mistake<P, I>[] {
  const ruleMistakes = [...RULE_MISTAKES, ...ownMistakes].map(
    ({ change, ...about }): Mistake<P, I> => ({
      ...about,
      change: (_, { params, inputs }) => {
        const rules = rulesOf(params, inputs);
        const changes = change(params, rules, inputs);
        return changes && { rowsOf: causalRows({ ...rules, ...changes }) };
      },
    }),
  );
  const laterRows = (params: P, inputs: I, end: number): ReturnType<typeof causalRows> =>
    causalRows({ ...rulesOf(params, inputs), span: (token) => [params.cache_len + token + 1, end - 1] });
  return [
    ...ruleMistakes,
    {
      name: 'finite-mask',
      class: 'softmax',
      looksLike: 'later positions are masked with a finite score',
      change: (lookup, { params, inputs }) =>
        maskedWith(FINITE_FLOOR, lookup, laterRows(params, inputs, params.cache_len + params.tokens)),
    },
    {
      name: 'masked-by-zero',
      class: 'unused slots',
      looksLike: 'values past the last position are multiplied by a weight of 0, which keeps a NaN',
      change: (lookup, { params, inputs }) => maskedWith(-Infinity, lookup, laterRows(params, inputs, room(params))),
    },
    {
      name: 'masked-first-tile',
      class: 'softmax',
      looksLike: 'a tile that lies wholly before the window gives −∞ minus −∞',
      change: (_, { params }) => spoiledWhere((token) => windowStart(params.cache_len + token, params.window) >= TILE),
    },
  ];
}
