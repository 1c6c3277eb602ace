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
export type TermCounts = (place: number) => number;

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
export function weighed(rows: Step, counts: TermCounts, kind: 'terms' | 'scores'): FormulaTensor {
  const times = Array.from({ length: lastOf(rows) }, (_, place) => counts(place));
  const weights = tabulate([times.length], (place) => times[place]);
  let terms = new FormulaTensor(rows);
  // Losing a term rounds nothing, so only doubling one adds a step with a radius.
  if (times.includes(2)) terms = kind === 'scores' ? terms.add(weights.maximum(1).log()) : terms.mul(weights);
  return terms.where(weights, kind === 'scores' ? -Infinity : 0);
}

/** A sum, product or maximum with its terms counted so often. A softmax counts them so in its total alone. */
export function withTermCounts(step: Step, counts: TermCounts): Step {
  if (step.kind === 'softmax') return new FormulaTensor(step).div(weighed(step, counts, 'terms').sum(-1, true)).step;
  // The smaller side of a product is changed, so that its weights stay where they are.
  const [left, right = left] = step.args.map((arg) => elementCount(sourceOf(arg).shape));
  const side = isSoftmaxProduct(step) || right < left ? 1 : 0;
  const kind = step.kind === 'amax' || step.kind === 'logsumexp' ? 'scores' : 'terms';
  return { ...step, args: step.args.with(side, weighed(step.args[side], counts, kind).step) };
}
