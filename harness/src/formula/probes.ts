/**
 * Inputs for kernels of 16 or 8 bits. One lost term among a thousand moves a random output by less than one bf16 step,
 * so here each output has few terms, and each term decides some output. Every format holds these numbers.
 */
import { turnOf } from '../case.ts';
import { elementCount } from '../dtype.ts';
import type { OpSpec } from '../op-spec.ts';
import { isOn, type Params } from '../params.ts';
import type { Stream } from '../random.ts';
import { isOddlyPlaced, isSwept } from '../sources.ts';
import { denseStrides } from '../tensor.ts';
import { confinedSource } from './families.ts';
import { rolesOf } from './roles.ts';
import { behindViews, type Formula, lastOf, movesData, type Step, stepsOf } from './step.ts';
import type { DeclaredInput } from './trace.ts';

export const TERMS_SWEPT = 8;
const TAKING_MAXIMUM = ['softmax', 'logsumexp', 'amax'];
const REDUCTIONS = [...TAKING_MAXIMUM, 'sum', 'mean', 'matmul', 'cumsum'];
/** A score that leaves nothing of its exponential. */
const WEIGHTLESS = -1024;
/** Its exponential is 6·10⁻⁶: nothing alone, and 40% of the total in a row of 65,000. */
const FAINT = -12;
/** Its sigmoid is 1 in every format. */
const OPEN_GATE = 32;

type ValueAt = (index: number, stream: Stream) => number;
type Probe = (input: Step, formula: Formula, turn: number) => ValueAt;

export function reductionsOf(formula: Formula): Step[] {
  return stepsOf(formula).filter(({ kind, isInteger }) => REDUCTIONS.includes(kind) && !isInteger);
}

const isConstant = (step: Step): boolean => behindViews(step).kind === 'constant';

/** The inputs that are themselves the scores of a softmax or a maximum, give or take a scale, a mask or a bias. */
function scoresIn(step: Step): Step[] {
  const { kind, args } = step;
  if (kind === 'input') return step.isInteger ? [] : [step];
  const isScaled = (kind === 'mul' || kind === 'div') && args.some(isConstant);
  return movesData(step) || isScaled || kind === 'add' || kind === 'where' ? args.flatMap(scoresIn) : [];
}

export function scoreInputsOf(formula: Formula): Step[] {
  return stepsOf(formula).flatMap(({ kind, args }) => (TAKING_MAXIMUM.includes(kind) ? scoresIn(args[0]) : []));
}

/** Something that is only added to other tensors, such as a bias, would drown their small terms. */
function isOnlyAdded(input: Step, formula: Formula): boolean {
  const users = rolesOf(formula).get(input)?.users ?? [];
  return users.every(({ kind, args }) => (kind === 'add' || kind === 'sub') && !args.some(isConstant));
}

function isGate(input: Step, formula: Formula): boolean {
  return (rolesOf(formula).get(input)?.users ?? []).some(({ kind }) => kind === 'sigmoid' || kind === 'silu');
}

/** The sum that a probe is about, and the inputs that are thinned out along it. */
interface Swept {
  readonly reduction: Step;
  readonly length: number;
  readonly inputs: readonly Step[];
}

/** The scores of a masked softmax, and then its sinks if it has any. A sink has no place among the swept terms. */
function partsOf({ args: [terms], isSafe }: Step): readonly Step[] {
  return isSafe && terms.kind === 'cat' ? terms.args : [terms];
}

function isSinkOf(reduction: Step, input: Step): boolean {
  return partsOf(reduction).slice(1).map(behindViews).includes(input);
}

const lengthOf = (reduction: Step): number => lastOf(partsOf(reduction)[0]);

function longestOf(formula: Formula): Step[] {
  const reductions = reductionsOf(formula);
  const length = Math.max(...reductions.map(lengthOf));
  return reductions.filter((step) => lengthOf(step) === length);
}

function sweptAmong(reduction: Step, candidates: readonly Step[]): Swept {
  const length = lengthOf(reduction);
  const along = candidates.filter(
    ({ kind, isInteger, shape }) => kind === 'input' && !isInteger && elementCount(shape) % length === 0,
  );
  const most = Math.max(...along.map(({ shape }) => elementCount(shape)));
  return { reduction, length, inputs: along.filter(({ shape }) => elementCount(shape) === most) };
}

/** The first of the longest reductions, and the largest inputs behind it. */
function firstSum(formula: Formula): Swept {
  const [reduction] = longestOf(formula);
  return sweptAmong(
    reduction,
    stepsOf({ reduction }).filter((step) => !isSinkOf(reduction, step)),
  );
}

/** Products of the same length that come after it, as a projection after a norm, and have stored weights. */
function laterProducts(formula: Formula): Step[] {
  const [first, ...later] = longestOf(formula);
  const before = stepsOf({ first });
  const hasOwnWeights = ({ args }: Step): boolean =>
    args.map(behindViews).some((arg) => arg.kind === 'input' && !before.includes(arg));
  return later.filter((step) => step.kind === 'matmul' && hasOwnWeights(step));
}

function lastProduct(formula: Formula): Swept {
  const [reduction] = laterProducts(formula).slice(-1);
  return sweptAmong(reduction, reduction.args.map(behindViews));
}

/** For each element of an input, its place along the sum, and the row that it is in. */
function placesIn(input: Step, { reduction, length }: Swept): (index: number) => { place: number; row: number } {
  const name = reduction.args[0].axes.at(-1);
  const isNamed = name !== undefined && input.axes.includes(name);
  const stride =
    denseStrides(input.shape)[isNamed ? input.axes.lastIndexOf(name) : input.shape.lastIndexOf(length)] ?? 1;
  return (index) => ({
    place: Math.floor(index / stride) % length,
    row: Math.floor(index / (stride * length)) * stride + (index % stride),
  });
}

/** Powers of two. A later product passes one element on in every second row, and so hides nothing in a long sum. */
function companion(input: Step, formula: Formula, swept: Swept): ValueAt {
  const size = isOnlyAdded(input, formula) ? 0 : isGate(input, formula) ? OPEN_GATE : 1;
  const dense: ValueAt = (index) => (isOddlyPlaced(index) ? 2 * size : size);
  // What an earlier sum runs over has a mean of zero, so that taking it off cancels nothing.
  if (firstSum(formula).inputs.includes(input)) return (index) => (isOddlyPlaced(index) ? -1 : 1);
  const product = laterProducts(formula).find(({ args }) => args.map(behindViews).includes(input));
  if (product === undefined || product === swept.reduction) return dense;
  const placeOf = placesIn(input, { ...swept, reduction: product });
  return (index, stream) => {
    const { place, row } = placeOf(index);
    return row % 2 === 0 ? dense(index, stream) : Number(isSwept(place, swept.length, row, 1));
  };
}

/** The swept inputs keep `terms` live elements in each row, at places that move on from row to row. */
function sweeping(
  terms: number,
  valueIf: (isLive: boolean, isScore: boolean, index: number) => number,
  sumOf = firstSum,
): Probe {
  return (input, formula, turn) => {
    const swept = sumOf(formula);
    // Beside scores of 0 a sink counts as one more. Beside scores far below, it must leave them their weight.
    if (isSinkOf(swept.reduction, input)) return (index) => 8 * valueIf(true, true, index);
    if (!swept.inputs.includes(input)) return companion(input, formula, swept);
    const [placeOf, isScore] = [placesIn(input, swept), scoreInputsOf(formula).includes(input)];
    const firstRow = (turn * elementCount(input.shape)) / swept.length;
    return (index) => {
      const { place, row } = placeOf(index);
      return valueIf(isSwept(place, swept.length, firstRow + row, terms), isScore, index);
    };
  };
}

function counted(isLive: boolean, isScore: boolean): number {
  if (isScore) return isLive ? 0 : WEIGHTLESS;
  return Number(isLive);
}

/** One score of each row leads by more than any rounding, so the result is sharp however large the scores are. */
function farBelow(level: number): Probe {
  return sweeping(1, (isLive, isScore) => (isScore ? (isLive ? -level / 2 : -level) : Number(isLive)));
}

const exactScores = sweeping(1, (isLive, isScore, index) =>
  isScore && !isLive ? -(2 ** (index % 7)) : counted(isLive, isScore),
);

function coverOf({ length, inputs: [input] }: Swept): { length: number; turns: number } {
  const rows = input === undefined ? Infinity : elementCount(input.shape) / length;
  return { length, turns: Math.ceil(Math.ceil(length / TERMS_SWEPT) / rows) };
}

/** Every 1,024 elements have each number of 8 bits from 1 to 4, with either sign. */
export const heldValue: ValueAt = (index, stream) => {
  if (index % 2 === 0) return stream.pick(2 * index + 1, [-1, 1]) * 2 ** stream.integer(2 * index + 2, -2, 5);
  const turn = ((index >> 1) + stream.integer(0, 0, 511)) % 512;
  return ((turn & 256 ? -1 : 1) * (128 + (turn & 127))) / (turn & 128 ? 64 : 128);
};

/** A bias would hide a wrong scale of what it is added to. */
const spreadValues: Probe = (input, formula) => {
  const isSmaller = stepsOf(formula).some((step) => step.kind === 'input' && step.shape.length > input.shape.length);
  return isSmaller && isOnlyAdded(input, formula) ? () => 0 : (index, stream) => stream.uniform(index, -1, 1);
};

interface ProbeFamily {
  readonly spread?: boolean;
  readonly about: string;
  readonly probe: Probe;
  readonly pastF16?: boolean;
  /** The sum whose every place it is to cover. */
  readonly covers?: (formula: Formula) => Swept;
  /** The steps that a formula must have, if any. */
  readonly needs?: (formula: Formula) => readonly Step[];
}

const PROBES: Readonly<Record<string, ProbeFamily>> = {
  held: { about: 'powers of two, and numbers of 8 bits from 1 to 4: no format rounds them', probe: () => heldValue },
  many_rows: {
    about: 'values in ±1 and no bias: over many rows, a wrong scale stands out',
    probe: spreadValues,
    spread: true,
  },
  huge: {
    about: 'sizes from 2¹⁷ to 2²⁰: a cap at the largest value of a narrower format shows',
    probe: () => (index, stream) => stream.pick(index, [-8, -5, -3, -1, 1, 2, 3, 5, 8]) * 2 ** 17,
    pastF16: true,
  },
  sweep: {
    about: `each row has ${TERMS_SWEPT} terms that count, and the rows together cover every place`,
    probe: sweeping(TERMS_SWEPT, counted),
    covers: firstSum,
    needs: reductionsOf,
  },
  sweep_last: {
    about: 'the same for the last product, by its weights',
    probe: sweeping(TERMS_SWEPT, counted, lastProduct),
    covers: lastProduct,
    needs: (formula) => (reductionsOf(formula).length > 0 ? laterProducts(formula) : []),
  },
  lone: { about: 'each row has one term that counts', probe: sweeping(1, counted), needs: reductionsOf },
  exact_scores: {
    about: 'one score of each row is 0, and the others are powers of two from −1 to −64: a wrong scale or a cap shows',
    probe: exactScores,
    needs: scoreInputsOf,
  },
  long_tail: {
    about: `one score of each row is 0, and the others ${-FAINT} lower: each weighs next to nothing, but together they count`,
    probe: sweeping(1, (isLive, isScore) => (isScore && !isLive ? FAINT : Number(!isScore))),
    needs: scoreInputsOf,
  },
  below_masks: {
    about: 'scores of −2¹⁵, and one of half that size in each row',
    probe: farBelow(2 ** 15),
    needs: scoreInputsOf,
  },
  far_below: {
    about: 'scores of −2⁴⁰, and one of half that size in each row',
    probe: farBelow(2 ** 40),
    needs: scoreInputsOf,
    pastF16: true,
  },
};

/** Indices and whatever the formula does not read come from `usual`, the default family. */
export function probeFamilies(
  inputs: readonly DeclaredInput[],
  usual: OpSpec['families'][string],
  formulaAt: (params: Params) => Formula,
  defaults: Params,
): OpSpec['families'] {
  const suits = ({ needs }: ProbeFamily, params: Params): boolean => !needs || needs(formulaAt(params)).length > 0;
  const families = Object.entries(PROBES).flatMap(([name, family]): [string, OpSpec['families'][string]][] => {
    const draw: OpSpec['families'][string]['draw'] = (params, stream) => {
      const formula = formulaAt(params);
      const floats = stepsOf(formula).flatMap((step) => {
        const input = inputs.find(({ name }) => step.kind === 'input' && step.name === name);
        if (input === undefined || step.isInteger || !isOn(input, params)) return [];
        return [[input.name, confinedSource(input, params, family.probe(step, formula, turnOf(params)))]];
      });
      return { ...usual.draw(params, stream), ...Object.fromEntries(floats) };
    };
    const { about, pastF16, spread, covers } = family;
    const cover = covers && ((params: Params) => coverOf(covers(formulaAt(params))));
    return suits(family, defaults)
      ? [[name, { about, pastF16, spread, cover, draw, suits: (params) => suits(family, params) }]]
      : [];
  });
  return Object.fromEntries(families);
}
