/** What each input holds in a probe of one sum, so that each of the sum's terms decides some output. */
import { elementCount } from '../dtype.ts';
import { cached } from '../helpers.ts';
import { isOddlyPlaced, isSwept } from '../sources.ts';
import { inputsAlong, tablesOf } from './along.ts';
import { rolesOf } from './roles.ts';
import { behindViews, type Formula, lastOf, movesData, type Step, stepsOf } from './step.ts';

const TAKING_MAXIMUM = ['softmax', 'logsumexp', 'amax'];
const EXPONENTIALS = ['exp', 'softmax', 'logsumexp'];
const REDUCTIONS = [...TAKING_MAXIMUM, 'sum', 'mean', 'matmul', 'cumsum'];
export const TERMS_SWEPT = 8;
/** Its sigmoid is 1 in every format. */
const OPEN_GATE = 32;

/** An input, and how its elements lie along an axis. */
class Axis {
  readonly input: Step;
  readonly stride: number;
  readonly length: number;
  readonly rows: number;

  constructor(input: Step, stride: number, length: number) {
    this.input = input;
    this.stride = stride;
    this.length = length;
    this.rows = Math.ceil(elementCount(input.shape) / length);
  }

  placeOf(index: number): number {
    return Math.floor(index / this.stride) % this.length;
  }

  rowOf(index: number): number {
    return Math.floor(index / (this.stride * this.length)) * this.stride + (index % this.stride);
  }
}

/** The largest of the inputs that change along a step's last axis, and that `isWanted` takes. */
function largestAlong(step: Step, isWanted: (input: Step) => boolean = () => true): Axis[] {
  const along = [...inputsAlong(step)].filter(([input]) => isWanted(input));
  const most = Math.max(...along.map(([{ shape }]) => elementCount(shape)));
  return along.flatMap(([input, stride]) =>
    elementCount(input.shape) === most ? new Axis(input, stride, lastOf(step)) : [],
  );
}

export function reductionsOf(formula: Formula): Step[] {
  return stepsOf(formula).filter(({ kind, isInteger }) => REDUCTIONS.includes(kind) && !isInteger);
}

const isConstant = (step: Step): boolean => behindViews(step).kind === 'constant';

/** The inputs and products that are the scores of a softmax or a maximum, give or take a scale, a cap, a mask or a bias. */
export function scoresIn(step: Step): Step[] {
  const { kind, args } = step;
  if (kind === 'input' || kind === 'matmul') return step.isInteger ? [] : [step];
  if (kind === 'sub') return scoresIn(args[0]);
  const isScaled = (kind === 'mul' || kind === 'div') && args.some(isConstant);
  return movesData(step) || isScaled || ['add', 'where', 'tanh', 'cast'].includes(kind) ? args.flatMap(scoresIn) : [];
}

/** Something that is only added to other tensors, such as a bias, would drown their small terms. */
export function isOnlyAdded(input: Step, formula: Formula): boolean {
  const users = rolesOf(formula).get(input)?.users ?? [];
  return users.every(({ kind, args }) => (kind === 'add' || kind === 'sub') && !args.some(isConstant));
}

function isGate(input: Step, formula: Formula): boolean {
  return (rolesOf(formula).get(input)?.users ?? []).some(({ kind }) => kind === 'sigmoid' || kind === 'silu');
}

function isUnscaledScore(step: Step, formula: Formula): boolean {
  const role = rolesOf(formula).get(step);
  return role?.isScore === true && role.factor === undefined;
}

/** A maximum that counts for itself, as a scale's does. One that an exponential follows only shifts the scores. */
function isPlainMaximum(step: Step, formula: Formula): boolean {
  const follows = (later: Step): boolean => EXPONENTIALS.includes(later.kind) && stepsOf({ later }).includes(step);
  return step.kind === 'amax' && !stepsOf(formula).some(follows);
}

/** The scores of a masked softmax, and then its sinks if it has any. A sink has no place among the swept terms. */
function partsOf({ args: [terms], isSafe }: Step): readonly Step[] {
  return isSafe && terms.kind === 'cat' ? terms.args : [terms];
}

/** Scores that are products. Each query is 1 in one place, so a key's element there is its score. */
export interface Scoring {
  readonly keys: Axis;
  /** The keys, and the queries, along the product's terms. */
  readonly keyTerms: Axis;
  readonly queries: Axis;
}

function scoringOf(scores: Step): Scoring | undefined {
  const sides = scoresIn(scores).find(({ kind }) => kind === 'matmul')?.args ?? [];
  const [first, second] = sides.slice(0, 2).map((side) => largestAlong(side)[0]);
  const [keys] = largestAlong(scores, (input) => input === first?.input || input === second?.input);
  if (!keys || !first || !second || first.input === second.input) return undefined;
  return keys.input === first.input
    ? { keys, keyTerms: first, queries: second }
    : { keys, keyTerms: second, queries: first };
}

/** The value of an element of a swept input. */
export type TermValue = (isLive: boolean, isScore: boolean, index: number) => number;

/** The inputs along one sum keep a few live elements in each row, at places that move on from row to row. */
export class Sweep {
  readonly length: number;
  /** How many live terms a row may have, so that each of them decides. */
  readonly terms: number;
  readonly swept: readonly Axis[];
  /** Whether the swept inputs are scores, whose dead elements must lie far below. */
  readonly hasScores: boolean;
  private readonly formula: Formula;
  readonly reduction: Step;
  readonly scoring: Scoring | undefined;

  constructor(formula: Formula, reduction: Step) {
    const [terms] = partsOf(reduction);
    const scores = TAKING_MAXIMUM.includes(reduction.kind) ? scoresIn(terms) : [];
    this.formula = formula;
    this.reduction = reduction;
    this.length = lastOf(terms);
    this.terms = isPlainMaximum(reduction, formula) ? 1 : TERMS_SWEPT;
    this.scoring = scores.length > 0 ? scoringOf(terms) : undefined;
    const sides = reduction.kind === 'matmul' ? reduction.args.slice(0, 2) : [terms];
    // What goes into the sum as it is stored comes first.
    const direct = [...scores, ...sides.map(behindViews)];
    const along = [(input: Step) => direct.includes(input), () => true]
      .map((isWanted) => sides.flatMap((side) => largestAlong(side, isWanted)))
      .find((axes) => axes.length > 0);
    const most = Math.max(...(along ?? []).map(({ rows }) => rows));
    this.swept = this.scoring ? [this.scoring.keys] : (along ?? []).filter(({ rows }) => rows === most);
    this.hasScores = this.scoring !== undefined || this.swept.some(({ input }) => scores.includes(input));
  }

  /** How many rows have live places of their own. */
  get rows(): number {
    const { scoring, swept } = this;
    return scoring ? Math.min(scoring.queries.rows, scoring.queries.length) : (swept[0]?.rows ?? Infinity);
  }

  /** The inputs of indices through which the sum reads what is swept. Drawn ones would shuffle the live places. */
  get tables(): Step[] {
    const readsSwept = ({ kind, args }: Step): boolean =>
      kind === 'indexSelect' && this.swept.some(({ input }) => input === behindViews(args[0]));
    return stepsOf({ sum: this.reduction }).filter(readsSwept).flatMap(tablesOf);
  }

  /** Whether it gives the same inputs as another. */
  isLike({ swept, hasScores, terms }: Sweep): boolean {
    const isSame = ({ input, stride }: Axis, at: number): boolean =>
      input === swept[at].input && stride === swept[at].stride;
    const isAsDense = hasScores === this.hasScores && terms === this.terms;
    return isAsDense && swept.length === this.swept.length && this.swept.every(isSame);
  }

  /** The elements of an input, with `terms` live ones in a row. */
  valuesOf(input: Step, terms: number, turn: number, termValue: TermValue): (index: number) => number {
    const { scoring, length, hasScores } = this;
    // Beside scores of 0 a sink counts as one more. Beside scores far below, it must leave them their weight.
    if (partsOf(this.reduction).slice(1).map(behindViews).includes(input))
      return (index) => 8 * termValue(true, true, index);
    if (input === scoring?.queries.input) {
      // Counted from the end, so that under a causal mask the last queries see their own keys.
      const { queries } = scoring;
      return (index) => Number(queries.placeOf(index) === (queries.rows - 1 - queries.rowOf(index)) % queries.length);
    }
    const axis = this.swept.find((each) => each.input === input);
    if (axis === undefined) return this.companion(input);
    if (this.isTakenOff(input)) return () => 0;
    const firstRow = turn * this.rows;
    // A minimum is the maximum of the negatives.
    const sign = this.terms === 1 && behindViews(this.reduction.args[0]).kind === 'neg' ? -1 : 1;
    return (index) => {
      const row = scoring ? scoring.keyTerms.placeOf(index) : axis.rowOf(index);
      const isLive = isSwept(axis.placeOf(index), length, firstRow + row, Math.min(terms, this.terms));
      return sign * termValue(isLive, hasScores, index);
    };
  }

  /** Whether the terms have it subtracted from another swept input, whose equal values it would cancel. */
  private isTakenOff(input: Step): boolean {
    const others = this.swept.filter((each) => each.input !== input);
    return stepsOf({ terms: this.reduction }).some(
      ({ kind, args }) =>
        kind === 'sub' &&
        inputsAlong(args[1]).has(input) &&
        !inputsAlong(args[0]).has(input) &&
        others.some((each) => inputsAlong(args[0]).has(each.input)),
    );
  }

  /** Powers of two, which hide nothing of the swept sum in the other sums. */
  private companion(input: Step): (index: number) => number {
    const { formula, reduction } = this;
    const size = isOnlyAdded(input, formula) ? 0 : isGate(input, formula) ? OPEN_GATE : 1;
    const dense = (index: number): number => (isOddlyPlaced(index) ? 2 * size : size);
    // Scores that all lose the same term give the same softmax. So every second one stays at 0, and the others near it.
    const [scored] =
      reduction.kind === 'matmul' && isUnscaledScore(reduction, formula)
        ? reduction.args.flatMap((side) => largestAlong(side, (each) => each === input))
        : [];
    if (scored) return (index) => (scored.rowOf(index) % 2 === 1 ? 0 : isOddlyPlaced(index) ? -0.5 : 0.5);
    const others = reductionsOf(formula).filter((step) => step !== reduction);
    const product = others.find((step) => step.kind === 'matmul' && storedSide(step)?.input === input);
    if (product === undefined || reduction.args.map(behindViews).includes(input)) {
      // What an earlier mean runs over has a mean of zero, so that taking it off cancels nothing.
      const means = stepsOf({ reduction }).filter((step) => step.kind === 'mean' && step !== reduction);
      const isCentered = means.some(({ args }) => behindViews(args[0]) === input);
      return isCentered ? (index) => (isOddlyPlaced(index) ? -1 : 1) : dense;
    }
    const weights = storedSide(product) as Axis;
    const passing = (index: number, row: number): number =>
      Number(isSwept(weights.placeOf(index), weights.length, row, 1));
    // A later product adds all up in every second row, and passes one element on in the others.
    if (stepsOf({ product }).includes(reduction)) {
      return (index) => (weights.rowOf(index) % 2 === 0 ? dense(index) : passing(index, weights.rowOf(index) >> 1));
    }
    const isThinned = product.args.some((side) => this.swept.some((each) => inputsAlong(side).has(each.input)));
    return isThinned ? dense : (index) => passing(index, weights.rowOf(index));
  }
}

/** A product's weights: its right side if that is stored, or else its left. */
export function storedSide({ args }: Step): Axis | undefined {
  return [args[1], args[0]].flatMap((side) => largestAlong(side, (input) => input === behindViews(side)))[0];
}

/** A longer formula, such as an unrolled loop, has probes for its first sums only. */
const MAX_SUMS_SWEPT = 12;
const known = new WeakMap<Formula, readonly Sweep[]>();

/** One for each sum, in order. */
export function sweepsOf(formula: Formula): readonly Sweep[] {
  return cached(known, formula, () =>
    reductionsOf(formula)
      .slice(0, MAX_SUMS_SWEPT)
      .map((reduction) => new Sweep(formula, reduction)),
  );
}
