/** How a fault finds a step of a formula, and changes it. */
import { elementCount } from '../dtype.ts';
import type { ExpectedOutputs } from '../fault.ts';
import type { FormulaCall } from '../formula/evaluate.ts';
import { expectationsOf } from '../formula/expect.ts';
import { isSoftmaxProduct } from '../formula/softmax-product.ts';
import { type Formula, lastOf, rewritten, type Step, sourceOf, stepsOf } from '../formula/step.ts';
import { FormulaTensor, tabulate } from '../formula/tensor.ts';
import type { Arithmetic } from '../precision.ts';
import { Stream } from '../random.ts';

/** How often a kernel counts the term at each place of a sum: 0 if it loses it, and 2 if it doubles it. */
export type TermCounts = (place: number, length: number) => number;

/** Attention sums over its keys twice. This says where the counts apply. */
export type KeySums = 'values' | 'total' | 'both';

/** What each step computes, as a number that does not depend on sizes or constants. It finds the step in any case. */
export function signaturesOf(formula: Formula): Map<Step, number> {
  const signatures = new Map<Step, number>();
  for (const step of stepsOf(formula)) {
    const args = step.args.map((arg) => signatures.get(arg) as number);
    const text = step.kind === 'input' ? step.name : `${step.kind}(${args})`;
    signatures.set(step, step.kind === 'view' ? args[0] : new Stream(text).bits(0));
  }
  return signatures;
}

/** The outputs with some steps replaced, as by `rewritten`. Nothing if `change` replaces none. */
export function changedOutputs(
  call: FormulaCall,
  arithmetic: Arithmetic,
  change: (step: Step, original: Step) => Step | undefined,
): ExpectedOutputs | undefined {
  let isChanged = false;
  const formula = rewritten(call.formula, (step, original) => {
    const changed = change(step, original);
    isChanged ||= changed !== undefined;
    return changed;
  });
  return isChanged ? expectationsOf({ ...call, formula }, arithmetic, true) : undefined;
}

/** Each row's terms, weighed by their counts. `scores` are on their way into an exponential or a maximum. */
function weighed(rows: Step, counts: readonly number[], kind: 'terms' | 'scores'): FormulaTensor {
  // A sink's score follows those of the keys.
  const weights = tabulate([lastOf(rows)], (place) => counts[place] ?? 1);
  let terms = new FormulaTensor(rows);
  // Losing a term rounds nothing, so only doubling one adds a step with a radius.
  if (counts.includes(2)) terms = kind === 'scores' ? terms.add(weights.maximum(1).log()) : terms.mul(weights);
  return terms.where(weights, kind === 'scores' ? -Infinity : 0);
}

/** `step` over what its softmax `weights` add up to, when they are counted so often. */
function overTotal(step: Step, weights: Step, counts: readonly number[]): Step {
  return new FormulaTensor(step).div(weighed(weights, counts, 'terms').sum(-1, true)).step;
}

function withKeyCounts(product: Step, counts: readonly number[], sums: KeySums): Step {
  const [left, values] = product.args;
  const softmax = sourceOf(left);
  if (sums === 'values') return { ...product, args: [left, weighed(values, counts, 'terms').step] };
  if (sums === 'both') {
    const changed = { ...softmax, args: [weighed(softmax.args[0], counts, 'scores').step] };
    return { ...product, args: [softmax === left ? changed : { ...left, args: [changed] }, values] };
  }
  if (left.kind !== 'view') return overTotal(product, softmax, counts);
  const layout = { ...left.layout, strides: left.layout.strides.with(-1, 1) };
  return overTotal(product, { ...left, layout, shape: left.shape.with(-1, lastOf(softmax)) }, counts);
}

/**
 * A sum, product or maximum with its terms counted so often; nothing if each counts once. A softmax counts them so in
 * its total alone.
 */
export function withTermCounts(step: Step, countAt: TermCounts, keySums: KeySums = 'values'): Step | undefined {
  const length = lastOf(step.args[0]);
  const counts = Array.from({ length }, (_, place) => countAt(place, length));
  if (counts.every((count) => count === 1)) return undefined;
  if (step.kind === 'softmax') return overTotal(step, step, counts);
  if (isSoftmaxProduct(step)) return withKeyCounts(step, counts, keySums);
  // The smaller side of a product is changed, so that its weights stay where they are.
  const [left, right = left] = step.args.map((arg) => elementCount(sourceOf(arg).shape));
  const side = right < left ? 1 : 0;
  const kind = step.kind === 'amax' || step.kind === 'logsumexp' ? 'scores' : 'terms';
  return { ...step, args: step.args.with(side, weighed(step.args[side], counts, kind).step) };
}
