/** The mistakes of kernels that reduce each row: the norms and softmax. */
import { type Expected, type Fault, sum } from '@opdiff/harness/spec';
import { unwritten, WORKGROUP_LIMIT } from '../fault-tools.ts';

const WORKGROUP = 64;
const SUBGROUP = 32;

/** Ways to add up only part of a row. */
export const PARTIAL_SUMS = [
  {
    name: 'sum-drops-tail',
    class: 'tails',
    looksLike: `the row's sum leaves out the last partial block of ${WORKGROUP} columns`,
    total: (terms: Float64Array) =>
      sum(terms.subarray(0, Math.max(WORKGROUP, terms.length - (terms.length % WORKGROUP)))),
  },
  {
    name: 'sum-of-one-subgroup',
    class: 'races',
    looksLike: `the row's sum takes only the first ${SUBGROUP} of ${WORKGROUP} lanes`,
    total: (terms: Float64Array) => sum(terms.filter((_, index) => index % WORKGROUP < SUBGROUP)),
  },
  {
    name: 'loop-stops-at-1000',
    class: 'index arithmetic',
    looksLike: "the row's sum stops after 1,000 columns",
    total: (terms: Float64Array) => sum(terms.subarray(0, 1000)),
  },
] as const;

export function rowsPastDispatchLimit<P extends { rows: number; cols: number }, I>(): Fault<
  P,
  I,
  { readonly y: Expected }
> {
  return {
    name: 'rows-past-65535',
    class: 'index arithmetic',
    looksLike: 'rows past the limit of 65,535 workgroups are never written',
    outputs: (context) => {
      const { rows, cols } = context.params;
      return rows > WORKGROUP_LIMIT ? unwritten(context, 'y', (index) => index >= WORKGROUP_LIMIT * cols) : undefined;
    },
  };
}
