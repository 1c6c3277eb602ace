/** A formula's outputs, as a kernel is judged against them. */
import { gainRadius, judgesGain } from '../bounds/gain.ts';
import { eachRun, spreadRadius } from '../bounds/perturb.ts';
import { softmaxTotalRadius } from '../bounds/softmax.ts';
import type { Expected } from '../expected.ts';
import type { ExpectedOutputs } from '../fault.ts';
import { once } from '../helpers.ts';
import { type Arithmetic, isNarrowPrecision, VALUES_ONLY } from '../precision.ts';
import { valuesOf } from '../tensor.ts';
import { Evaluation, type FormulaCall } from './evaluate.ts';
import { Holding } from './holding.ts';
import { gainRuns, OwnRadii, PerturbedRun } from './perturbed-runs.ts';
import { type Role, rolesOf } from './roles.ts';
import { isSoftmaxProduct } from './softmax-product.ts';
import { computes, type Formula, lastOf, type Step, stepsOf } from './step.ts';
import { arithmeticOfStep } from './step-arithmetic.ts';

/** A product of n terms widens the radii that it is given by about √n more than their errors: here, 4 times. */
const MIN_TERMS_WIDENING = 16;
/** With fewer elements in a row, too many of the runs may give two like errors the same sign. */
const MIN_ROW_PERTURBED = 8;

/** Whether one long product feeds another, as in a feed-forward block. A choice between two values would jump. */
function isLongChain(formula: Formula): boolean {
  const steps = stepsOf(formula);
  if (steps.some(({ kind, args, isInteger }) => isInteger && kind !== 'input' && args.some((arg) => !arg.isInteger)))
    return false;
  const afterProduct = new Set<Step>();
  return steps.some((step) => {
    const follows = step.args.some((arg) => afterProduct.has(arg));
    if (follows || step.kind === 'matmul') afterProduct.add(step);
    return follows && step.kind === 'matmul' && !isSoftmaxProduct(step) && lastOf(step.args[0]) > MIN_TERMS_WIDENING;
  });
}

/** Takes the smaller of each carried radius and the one from perturbed runs. */
function tighten(outputs: ExpectedOutputs, call: FormulaCall, arithmetic: Arithmetic): void {
  const own = new OwnRadii(call, arithmetic);
  own.outputs();
  const runs = eachRun((run) => new PerturbedRun(call, arithmetic, own, run).outputs());
  for (const [name, { value, radius }] of Object.entries(outputs)) {
    const length = lastOf(call.formula[name]);
    if (radius === undefined || length < MIN_ROW_PERTURBED) continue;
    const spread = spreadRadius(
      value,
      runs.map((run) => run[name].value),
      [{ length, stride: 1 }],
    );
    for (let i = 0; i < radius.length; i++) if (spread[i] < radius[i]) radius[i] = spread[i];
  }
}

function isCopy(step: Step): boolean {
  return !computes(step) && step.args.every((arg) => arg.isInteger || isCopy(arg));
}

const ALWAYS_POSITIVE = ['square', 'abs', 'exp', 'sigmoid', 'softplus', 'softmax', 'sqrt', 'rsqrt'];
const KEEPING_POSITIVE = ['view', 'cat', 'add', 'mul', 'div', 'sum', 'mean', 'cumsum', 'amax', 'minimum'];

/** Whether no rounding can make it negative, or zero by cancelling. */
function isPositive(step: Step): boolean {
  const { kind, args } = step;
  if (kind === 'constant') return step.values.every((value) => value >= 0);
  if (kind === 'maximum') return args.some(isPositive);
  if (kind === 'mul' && args[0] === args[1]) return true;
  return ALWAYS_POSITIVE.includes(kind) || (KEEPING_POSITIVE.includes(kind) && args.every(isPositive));
}

/**
 * Whether honest rounding may bring a divisor, or the argument of a logarithm or an inverse root, to zero. A traced function
 * that overflows does so when it runs, too, and so does a kernel that follows it.
 */
function mayBeUndefined(formula: Formula): boolean {
  return [...rolesOf(formula).keys()].some(
    ({ kind, args, heldIn }) =>
      heldIn || (['div', 'log', 'rsqrt'].includes(kind) && !isPositive(args[args.length - 1])),
  );
}

function totalRadiusOf(softmax: Step, call: FormulaCall, arithmetic: Arithmetic): number {
  const ofScores = new Evaluation({ ...call, formula: { scores: softmax.args[0] } }, VALUES_ONLY);
  const sizes = ofScores.outputs().scores.value.map((score) => (score === -Infinity ? 0 : Math.abs(score)));
  const own = arithmeticOfStep(softmax, rolesOf(call.formula).get(softmax) as Role, arithmetic);
  return softmaxTotalRadius(
    lastOf(softmax),
    sizes.reduce((a, b) => Math.max(a, b)),
    own,
  );
}

/**
 * Where the formula is undefined or overflows, as in 0/0, it promises nothing. But a known fault may well give NaN, and
 * so does a formula that is fed NaN: those are to be matched as they are.
 */
export function expectationsOf(call: FormulaCall, arithmetic: Arithmetic, isFaulty = false): ExpectedOutputs {
  const { formula, inputs } = call;
  const evaluation = new Evaluation(call, arithmetic);
  const outputs = evaluation.outputs();
  if (!arithmetic.valuesOnly && isLongChain(formula)) tighten(outputs, call, arithmetic);
  const judgesRows = !isFaulty && !arithmetic.valuesOnly && isNarrowPrecision(arithmetic);
  const hasRows =
    judgesRows && arithmetic.independent && [...rolesOf(formula).values()].some(({ isLastSum }) => isLastSum);
  const typical = once(() => new Evaluation(call, { ...arithmetic, typical: true }).outputs());
  const runs = once(() => gainRuns(call, arithmetic));
  const hasGain = judgesRows && judgesGain(arithmetic);
  let isLiteral: boolean | undefined = isFaulty || undefined;
  const finish = (name: string, { value, radius }: Expected): Expected => {
    if (radius === undefined) {
      const holding = new Holding(arithmetic);
      // State that is only moved stays as it is. Other copies may pass through the declared format.
      const isBitExact =
        call.outputTypes[name] === 'i32' || (isCopy(formula[name]) && (name in inputs || !holding.isNarrow));
      if (isBitExact) return { value };
      return { value, radius: arithmetic.valuesOnly ? new Float64Array(value.length) : holding.loadRadii(value) };
    }
    let isUnbounded = false;
    for (let i = 0; i < radius.length; i++) {
      if (radius[i] < Infinity) continue;
      isUnbounded = true;
      isLiteral ??= Object.values(inputs).some((input) => input !== undefined && valuesOf(input).some(Number.isNaN));
      radius[i] = isLiteral && !Number.isFinite(value[i]) ? 0 : Infinity;
    }
    const typicalRadius = (): Float64Array => typical()[name].radius ?? radius;
    return {
      value,
      radius,
      ...(hasRows && { typicalRadius }),
      ...(hasGain &&
        !isUnbounded && {
          gainRadius: once(() =>
            gainRadius(
              value,
              runs().map((run) => run[name].value),
            ),
          ),
        }),
      ...(judgesRows &&
        !isUnbounded &&
        formula[name].kind === 'softmax' && {
          totalRadius: once(() => totalRadiusOf(formula[name], call, arithmetic)),
        }),
      ...(isUnbounded && (evaluation.hasOverflowed || mayBeUndefined(formula)) && { mayBeUndefined: true }),
    };
  };
  return Object.fromEntries(Object.entries(outputs).map(([name, output]) => [name, finish(name, output)]));
}
