/** The mistakes that attention and paged_attention share. */
import { arange, type FormulaTensor, tabulate } from '@opdiff/harness/spec';
import { type AboutFault, ATTENTION_MISTAKES, type TileMistake, WEIGHTLESS } from './attend.faults.ts';
import { type Attended, scoresOf, type Tile, weightedValues, withSinks } from './attend.ts';
import { attendCausally, type Causal, type CausalInputs } from './causal.formula.ts';
import { type CausalParams, lengthOf, spansOf } from './causal.ts';
import { FINITE_FLOOR, TILE } from './softmax.faults.ts';

/** A fault as a change to one of the rules. No change means that it makes no difference here. */
export interface RuleMistake<P = CausalParams, I = CausalInputs> extends AboutFault {
  change(params: P, rules: Causal, inputs: I): Partial<Causal> | undefined;
}

export type Change = RuleMistake['change'];

/** The scores before the sink are made another way. */
export function scoring(scoresIn: (tile: Tile) => FormulaTensor): Partial<Causal> {
  return { method: (tile) => weightedValues(withSinks(scoresIn(tile), tile), tile) };
}

function withKvHeads({ heads }: CausalParams, { read }: Causal, kvHeadOf: (head: number) => number): Partial<Causal> {
  return { read: (cache) => read(cache).indexSelect(0, tabulate([heads], kvHeadOf)) };
}

function withWindow(params: CausalParams, window: number): Partial<Causal> {
  return { span: spansOf({ ...params, window }) };
}

/** Each query also reads the later positions up to `end`, and gives them the score `mask`. */
export function maskingLater(
  { cache_len, causal }: CausalParams,
  { span, batch }: Causal,
  end: number,
  mask: number,
): Partial<Causal> | undefined {
  if (!causal || batch) return undefined;
  return {
    span: (token) => ({ ...span(token), last: end - 1 }),
    method(tile) {
      const [tokens, , , keys] = tile.visible.shape;
      const own = arange(tokens).add(cache_len + tile.first);
      const isPast = arange(keys)
        .add(end - keys)
        .le(own.reshape(-1, 1, 1, 1));
      return weightedValues(withSinks(scoresOf(tile).where(isPast, mask), tile), tile);
    },
  };
}

const RULE_MISTAKES: readonly RuleMistake[] = [
  {
    name: 'kv-head-by-modulo',
    class: 'head mapping',
    looksLike: 'head h reads kv head h % kv_heads',
    change: (params, rules) => withKvHeads(params, rules, (head) => head % params.kv_heads),
  },
  {
    name: 'head-ratio-padded',
    class: 'head mapping',
    looksLike: 'the number of heads for each kv head is rounded up to a power of two',
    change: (params, rules) =>
      withKvHeads(params, rules, (head) => head >> Math.ceil(Math.log2(params.heads / params.kv_heads))),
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
    change: (_, { span }) => ({ span: (token) => ({ ...span(token), first: span(0).first }) }),
  },
  {
    name: 'past-forgotten',
    class: 'window',
    looksLike: 'query t stands at position t: cache_len is forgotten',
    change: (params) => ({ span: spansOf({ ...params, cache_len: 0 }) }),
  },
  {
    name: 'not-causal',
    class: 'window',
    looksLike: 'a query also sees the queries after it',
    change: (params, { span }) => ({ span: (token) => ({ ...span(token), last: lengthOf(params) - 1 }) }),
  },
  {
    name: 'own-key-left-out',
    class: 'window',
    looksLike: 'a query does not see its own position',
    // With a sink, a query that is left with no key gives zeros.
    change: ({ heads }, { span, sinks }) => ({
      span: (token) => ({ ...span(token), last: span(token).last - 1 }),
      sinks: sinks ?? tabulate([heads], () => WEIGHTLESS),
    }),
  },
];

const HIDING_MISTAKES: readonly RuleMistake[] = [
  {
    name: 'finite-mask',
    class: 'softmax',
    looksLike: 'later positions are masked with a finite score',
    change: (params, rules) => maskingLater(params, rules, lengthOf(params), FINITE_FLOOR),
  },
  {
    name: 'masked-by-zero',
    class: 'unused slots',
    looksLike: 'values past the last position are multiplied by a weight of 0, which keeps a NaN',
    change: (params, rules) =>
      maskingLater(params, rules, Math.max(rules.read(rules.cache_v).shape[1], lengthOf(params)), WEIGHTLESS),
  },
  {
    name: 'values-before-window',
    class: 'unused slots',
    looksLike: 'values before the window are multiplied by a weight of 0, which keeps a NaN',
    change(_, { q, read, rowsOf, cache_v, span }) {
      const { first } = span(0);
      if (first % TILE === 0 || rowsOf) return undefined;
      const stray = read(cache_v).narrow(1, first - (first % TILE), first % TILE);
      return { q: q.add(stray.mul(0).sum()) };
    },
  },
  {
    name: 'masked-first-tile',
    class: 'softmax',
    looksLike: 'a tile that lies wholly before the window gives −∞ minus −∞',
    change: ({ tokens }, { q, span }) => ({
      q: q.mul(tabulate([tokens, 1, 1], (token) => (span(token).first >= TILE ? Number.NaN : 1))),
    }),
  },
];

/** The known faults of a causal attention, with the op's own mistakes among them. */
export function causalFaults<P extends CausalParams, I extends CausalInputs>(
  rulesOf: (inputs: I, params: P) => Causal,
  ownMistakes: readonly RuleMistake<P, I>[],
  tileMistakes: readonly TileMistake[],
  optionMistakes: readonly RuleMistake<P, I>[],
): (AboutFault & { compute(inputs: I, params: P): Attended | undefined })[] {
  const inMethod = [...tileMistakes, ...ATTENTION_MISTAKES].map(({ method, ...about }) => ({
    ...about,
    change: () => ({ method }),
  }));
  return [...RULE_MISTAKES, ...ownMistakes, ...HIDING_MISTAKES, ...inMethod, ...optionMistakes].map(
    ({ change, ...about }) => ({
      ...about,
      compute(inputs, params) {
        const rules = rulesOf(inputs, params);
        const changes = change(params, rules, inputs);
        return changes && attendCausally({ ...rules, ...changes });
      },
    }),
  );
}
