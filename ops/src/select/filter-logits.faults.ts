import type { FaultOf } from '@opdiff/harness/spec';
import { EXP_OVERFLOW, EXP_UNDERFLOW, FORMATS, valuesOf } from '@opdiff/harness/spec';
import { withChanged } from '../fault-tools.ts';
import { type Count, exactly, fewestOf, SortedLogits } from './filter-counts.ts';
import type { FilterOperands, FilterParams } from './filter-logits.ts';
import { filtered } from './filtering.ts';

type FilterFault = FaultOf<FilterParams, FilterOperands>;

/** Kernels that sort in one workgroup's memory often stop here. */
const MAX_CANDIDATES = 1024;

/** The outputs when another number of logits stays. */
function counting(countOf: (sorted: SortedLogits, p: FilterParams) => Count): FilterFault['outputs'] {
  return ({ inputs, params, arithmetic, got }) => ({
    y: filtered(inputs.x, params, arithmetic, got?.y, (sorted) => countOf(sorted, params)),
  });
}

/** top-p keeps this many more than it should, but one at least. */
function topPOffBy(extra: number): FilterFault['outputs'] {
  return counting((sorted, p) => {
    const { top_p, min_p } = p;
    const among = sorted.count({ ...p, top_p: 1, min_p: p.min_p_first ? min_p : 0 });
    const { exact, least, most } = sorted.topP(top_p, among);
    const moved = (count: number): number => (top_p === 1 ? count : Math.max(count + extra, 1));
    return fewestOf(among, { exact: moved(exact), least: moved(least), most: moved(most) }, sorted.minP(min_p));
  });
}

function withTopK(change: (k: number, sorted: SortedLogits) => number): FilterFault['outputs'] {
  return counting((sorted, p) => sorted.count({ ...p, top_k: p.top_k && change(p.top_k, sorted) }));
}

export const filterFaults: FilterFault[] = [
  {
    name: 'top-k-one-too-many',
    class: 'selection',
    looksLike: 'top-k keeps k + 1 logits',
    outputs: withTopK((k) => k + 1),
  },
  {
    name: 'top-k-one-too-few',
    class: 'selection',
    looksLike: 'top-k removes the k-th logit too',
    outputs: withTopK((k) => Math.max(k - 1, 1)),
  },
  {
    name: 'top-k-counts-equals-once',
    class: 'selection',
    looksLike: 'top-k cuts at the k-th distinct value, so equal logits above the cut count once',
    outputs: withTopK((k, { x }) => x.lastIndexOf([...new Set(x)][k - 1]) + 1),
  },
  {
    name: 'top-k-ignored',
    class: 'param ignored',
    looksLike: 'top_k is ignored',
    outputs: withTopK(() => 0),
  },
  {
    name: 'top-p-drops-the-crossing',
    class: 'selection',
    looksLike: 'top-p removes the token with which the running sum reaches top_p',
    outputs: topPOffBy(-1),
  },
  {
    name: 'top-p-one-too-many',
    class: 'selection',
    looksLike: 'top-p keeps one token past the one with which the running sum reaches top_p',
    outputs: topPOffBy(1),
  },
  {
    name: 'top-p-of-the-whole-row',
    class: 'softmax',
    looksLike: 'top-p takes its probabilities over the whole row, not over what top-k has left',
    outputs: counting((sorted, p) => fewestOf(sorted.topK(p.top_k), sorted.count({ ...p, top_k: 0 }))),
  },
  {
    name: 'min-p-before-top-p',
    class: 'softmax',
    looksLike: 'min-p comes before top-p (if that is meant, declare accepts { min_p_first: [true] })',
    outputs: counting((sorted, p) => sorted.count({ ...p, min_p_first: true })),
  },
  {
    name: 'min-p-after-top-p',
    class: 'softmax',
    looksLike: 'min-p comes last even so',
    outputs: counting((sorted, p) => sorted.count({ ...p, min_p_first: false })),
  },
  {
    name: 'min-p-absolute',
    class: 'formula',
    looksLike: 'probabilities are compared with min_p itself, not with min_p times the largest',
    outputs: counting((sorted, p) => sorted.count({ ...p, min_p: p.min_p * sorted.total })),
  },
  {
    name: 'nothing-stays',
    class: 'selection',
    looksLike: 'with a top_p of 0, the best token is removed too',
    outputs: counting((sorted, p) => (p.top_p === 0 ? exactly(0) : sorted.count(p))),
  },
  {
    name: 'softmax-without-maximum',
    class: 'exponential overflow',
    looksLike: "the softmax does not take the row's maximum off, so its NaNs pass top-p and min-p",
    outputs: counting((sorted, p) => {
      const top = sorted.x[0] / p.temperature;
      return top > EXP_OVERFLOW || top < EXP_UNDERFLOW ? sorted.topK(p.top_k) : sorted.count(p);
    }),
  },
  {
    name: 'candidates-capped',
    class: 'tails',
    looksLike: `no more than ${MAX_CANDIDATES} logits ever stay`,
    outputs: counting((sorted, p) => fewestOf(sorted.count(p), exactly(MAX_CANDIDATES))),
  },
  {
    name: 'temperature-last',
    class: 'formula',
    looksLike: 'the filters see the logits before the division by the temperature, as in llama.cpp',
    outputs: ({ inputs, params: p, arithmetic, got }) => ({
      y: filtered(inputs.x, p, arithmetic, got?.y, (_, row) =>
        new SortedLogits(row, { ...p, temperature: 1 }, arithmetic).count(p),
      ),
    }),
  },
  {
    name: 'temperature-multiplies',
    class: 'formula',
    looksLike: 'the logits are multiplied by the temperature',
    outputs: ({ params, reference }) => reference({ params: { temperature: 1 / params.temperature } }),
  },
  {
    name: 'result-not-divided',
    class: 'formula',
    looksLike: 'the right logits stay, but as they were given, without the temperature',
    outputs: ({ params: { temperature }, reference }) => {
      const { value, radius } = reference().y;
      const undone = (logit: number): number => logit * temperature;
      return { y: { value: value.map(undone), radius: radius?.map(undone) } };
    },
  },
  {
    name: 'finite-mask',
    class: 'softmax',
    looksLike: 'removed logits become a large negative number, not −∞',
    outputs: ({ params, got, reference }) => {
      const { y } = reference();
      const own = got && valuesOf(got.y)[y.value.indexOf(-Infinity)];
      const mask = own !== undefined && own > -Infinity && own <= -1e4 ? own : -FORMATS[params.act_type].largest;
      return { y: { ...y, value: y.value.map((logit) => (logit === -Infinity ? mask : logit)) } };
    },
  },
  {
    name: 'last-column-skipped',
    class: 'tails',
    looksLike: 'the last column is never looked at, and is removed',
    outputs: withChanged('x', (x, index, { cols }) => (cols > 1 && index % cols === cols - 1 ? -Infinity : x)),
  },
  {
    name: 'columns-past-65535',
    class: 'index arithmetic',
    looksLike: 'columns from 65,536 on are never looked at, and are removed',
    outputs: withChanged('x', (x, index, { cols }) => (index % cols > 65_535 ? -Infinity : x)),
  },
];
