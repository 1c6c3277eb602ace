/** The mistakes that the three attentions share. */

import { type Expected, type Fault, type FaultContext, roundTo } from '@opdiff/harness/spec';
import { attend, type Lookup } from './attend.ts';
import { MAXIMUM_MISTAKES, runningMaxima, TILE } from './softmax.faults.ts';

type Output = { readonly y: Expected };
export type AttentionFault<P, I> = Fault<P, I, Output>;
export type LookupOf<P, I> = (inputs: I, params: P) => Lookup;

/** A fault as a change to the lookup. No change means that the mistake makes no difference here. */
export interface Mistake<P, I> extends Omit<AttentionFault<P, I>, 'outputs'> {
  change(lookup: Lookup, context: FaultContext<P, I, Output>): Partial<Lookup> | undefined;
}

export function attentionFaults<P, I>(
  lookupOf: LookupOf<P, I>,
  mistakes: readonly Mistake<P, I>[],
): AttentionFault<P, I>[] {
  return mistakes.map(({ change, ...about }) => ({
    ...about,
    outputs: (context) => {
      const lookup = lookupOf(context.inputs, context.params);
      const changes = change(lookup, context);
      return changes && { y: attend({ ...lookup, ...changes }, context.arithmetic) };
    },
  }));
}

/** Also visits the rows that `extraRows` gives, with the score `mask`. */
export function maskedWith(mask: number, { rowsOf }: Lookup, extraRows: Lookup['rowsOf']): Partial<Lookup> {
  return {
    rowsOf: (token, head) => [...rowsOf(token, head), ...extraRows(token, head)],
    tamper: (scores, token) => scores.fill(mask, rowsOf(token, 0).length, -1),
  };
}

/** A query gives NaN if `isHit`. */
export function spoiledWhere(isHit: (token: number) => boolean): Partial<Lookup> {
  return { tamper: (scores, token) => isHit(token) && scores.fill(Number.NaN) };
}

/** Mistakes in any attention. They read nothing but the lookup. */
export const ATTENTION_MISTAKES: readonly Mistake<unknown, unknown>[] = [
  ...MAXIMUM_MISTAKES.map(({ tamper, ...about }) => ({ ...about, change: () => ({ tamper }) })),
  {
    name: 'no-rescale',
    class: 'softmax',
    looksLike: 'an online softmax does not rescale its sums when the maximum rises',
    change: () => ({
      tamper: (scores) => {
        const maxima = runningMaxima(scores);
        scores.set(scores.map((score, index) => score - maxima[index]));
      },
    }),
  },
  {
    name: 'scale-dropped',
    class: 'param ignored',
    looksLike: 'the scores are not scaled',
    change: () => ({ scale: 1 }),
  },
  {
    name: 'key-tail-dropped',
    class: 'tails',
    looksLike: `the last partial tile of ${TILE} keys is left out`,
    change: ({ rowsOf }) => ({
      rowsOf: (token, head) => {
        const rows = rowsOf(token, head);
        return rows.slice(0, Math.max(TILE, rows.length - (rows.length % TILE)));
      },
    }),
  },
  {
    name: 'head-tail-dropped',
    class: 'tails',
    looksLike: `q·k leaves out the last partial tile of ${TILE} elements`,
    change: ({ q, head_dim }) => {
      const kept = Math.max(TILE, head_dim - (head_dim % TILE));
      return kept >= head_dim ? undefined : { q: q.map((value, index) => (index % head_dim < kept ? value : 0)) };
    },
  },
  {
    name: 'loop-stops-at-1000',
    class: 'index arithmetic',
    looksLike: 'the loop over the keys stops after 1,000 rounds',
    change: ({ rowsOf }) => ({ rowsOf: (token, head) => rowsOf(token, head).slice(0, 1000) }),
  },
  {
    name: 'values-summed-in-f16',
    class: 'f16 overflow',
    looksLike: 'the weighted values are summed in f16',
    change: () => ({
      addUp: (terms, total) => terms.reduce((sum, term) => roundTo('f16', sum + term * total), 0) / total,
    }),
  },
];

/** A split kernel gives each workgroup this many keys. */
const SPLIT = 64;

export const SINK_MISTAKES: readonly Mistake<unknown, unknown>[] = [
  {
    name: 'sink-dropped',
    class: 'sinks',
    looksLike: 'the sinks are left out',
    change: () => ({ sinkOf: () => -Infinity }),
  },
  {
    name: 'sink-scaled',
    class: 'sinks',
    looksLike: 'the sink is multiplied by the scale, as the scores are',
    change: ({ sinkOf, scale }) => ({ sinkOf: (token, head) => scale * sinkOf(token, head) }),
  },
  {
    name: 'sink-by-token',
    class: 'sinks',
    looksLike: 'the sinks are indexed by the query instead of the head',
    change: ({ sinkOf, heads }) => ({ sinkOf: (token) => sinkOf(token, token % heads) }),
  },
  {
    name: 'sink-in-each-split',
    class: 'sinks',
    looksLike: `the sink is counted once for each split of ${SPLIT} keys`,
    change: ({ sinkOf, rowsOf }) => ({
      sinkOf: (token, head) => sinkOf(token, head) + Math.log(Math.ceil(rowsOf(token, head).length / SPLIT)),
    }),
  },
];
