/** Runs of a formula in which the steps are off as a kernel's may be. */
import { eachRun, perturb, signsOf } from '../bounds/perturb.ts';
import type { Expected } from '../expected.ts';
import type { ExpectedOutputs } from '../fault.ts';
import { roundTo } from '../float.ts';
import { type Arithmetic, coarsest, formatOf, VALUES_ONLY } from '../precision.ts';
import { valuesOf } from '../tensor.ts';
import { Evaluation, type FormulaCall } from './evaluate.ts';
import { Holding } from './holding.ts';
import { computes, type Step, stepsOf } from './step.ts';

/** Finds each step's own radius, as if its arguments were exact. */
export class OwnRadii extends Evaluation {
  readonly radii = new Map<Step, Float64Array>();

  protected override compute(step: Step): Expected {
    const { value, radius } = super.compute(step);
    if (radius === undefined || !computes(step)) return { value, radius };
    this.radii.set(step, radius);
    return { value, radius: new Float64Array(value.length) };
  }
}

/** Moves each step by its own radius. */
export class PerturbedRun extends Evaluation {
  private readonly own: OwnRadii;
  private readonly run: number;
  private readonly draw: string;
  private moved = 0;

  constructor(call: FormulaCall, arithmetic: Arithmetic, own: OwnRadii, run: number, draw = '') {
    super(call, { ...arithmetic, valuesOnly: true });
    this.own = own;
    this.run = run;
    this.draw = draw;
  }

  protected override compute(step: Step): Expected {
    const { value } = super.compute(step);
    const radii = this.own.radii.get(step);
    return { value: radii ? perturb(value, radii, this.run, signsOf(String(this.moved++), this.draw)) : value };
  }
}

/** Rounds the steps of some kinds to nearest, as a kernel does that stores each of them. */
class RoundedRun extends Evaluation {
  private readonly format: 'f16' | 'bf16';
  private readonly kinds: readonly string[];

  constructor(call: FormulaCall, declared: Arithmetic, kinds: readonly string[]) {
    super(call, VALUES_ONLY);
    const format = coarsest(formatOf(declared, 'activations'), formatOf(declared, 'attention'));
    this.format = format === 'bf16' ? format : 'f16';
    this.kinds = kinds;
  }

  protected override compute(step: Step): Expected {
    const { value } = super.compute(step);
    const rounds = !step.isInteger && this.kinds.includes(step.kind);
    return { value: rounds ? value.map((each) => roundTo(this.format, each)) : value };
  }
}

/**
 * What rounding can do to an output's gain. In the first runs inputs and constants move as well, since many outputs may
 * share one. Their signs cancel, but real roundings need not: 1 − p becomes 1 for every small p, and a small update is lost
 * in every round. So the other runs round all steps, and then each kind alone, as one bias may hide another.
 */
export function gainRuns(call: FormulaCall, arithmetic: Arithmetic): ExpectedOutputs[] {
  const own = new OwnRadii(call, arithmetic);
  own.outputs();
  const holding = new Holding(arithmetic);
  const steps = stepsOf(call.formula).filter(({ isInteger }) => !isInteger);
  for (const step of steps) {
    if (step.kind === 'input') own.radii.set(step, holding.loadRadii(valuesOf(call.inputs[step.name])));
    if (step.kind !== 'constant') continue;
    const radii = step.values.map((value) => holding.constantRadius(value));
    own.radii.set(step, radii);
  }
  const kinds = [...new Set(steps.filter(computes).map(({ kind }) => kind))];
  const rounded = [[...kinds, 'input', 'constant'], kinds, ...kinds.map((kind) => [kind])];
  return [
    ...eachRun((run) => new PerturbedRun(call, arithmetic, own, 0, String(run)).outputs()),
    ...rounded.map((some) => new RoundedRun(call, arithmetic, some).outputs()),
  ];
}
