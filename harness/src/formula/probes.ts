/**
 * Inputs for kernels of 16 or 8 bits. One lost term among a thousand moves a random output by less than one bf16 step,
 * so here each output has few terms, and each term decides some output. Every format holds these numbers.
 */
import { elementCount } from '../dtype.ts';
import type { OpSpec } from '../op-spec.ts';
import type { Params } from '../params.ts';
import type { Stream } from '../random.ts';
import { isOddlyPlaced, isSwept } from '../sources.ts';
import { denseStrides } from '../tensor.ts';
import { confinedSource } from './families.ts';
import { rolesOf } from './roles.ts';
import { behindViews, type Formula, lastOf, movesData, type Step, stepsOf } from './step.ts';
import { type DeclaredInput, isPresent } from './trace.ts';

export const TERMS_SWEPT = 8;
const TAKING_MAXIMUM = ['softmax', 'logsumexp', 'amax'];
const REDUCTIONS = [...TAKING_MAXIMUM, 'sum', 'mean', 'matmul', 'cumsum'];
/** A score that leaves nothing of its exponential. */
const WEIGHTLESS = -1024;
/** Its sigmoid is 1 in every format. */
const OPEN_GATE = 32;

type ValueAt = (index: number, stream: Stream) => number;
type Probe = (input: Step, formula: Formula) => ValueAt;

export function reductionsOf(formula: Formula): Step[] {
  return stepsOf(formula).filter(({ kind }) => REDUCTIONS.includes(kind));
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

/**
 * Along the longest reduction, the largest of its inputs keep `terms` live elements in each row, at places that move on
 * from row to row. All other inputs hold powers of two.
 */
function sweeping(
  terms: number,
  live: (isScore: boolean) => number,
  dead: (isScore: boolean, index: number) => number,
): Probe {
  return (input, formula) => {
    const reduction = reductionsOf(formula).reduce((a, b) => (lastOf(b.args[0]) > lastOf(a.args[0]) ? b : a));
    const [length, name] = [lastOf(reduction.args[0]), reduction.args[0].axes.at(-1)];
    const isAlong = (step: Step): boolean =>
      step.kind === 'input' && !step.isInteger && elementCount(step.shape) % length === 0;
    const along = stepsOf({ reduction }).filter(isAlong);
    const most = Math.max(...along.map(({ shape }) => elementCount(shape)));
    if (!along.includes(input) || elementCount(input.shape) < most) {
      const size = isOnlyAdded(input, formula) ? 0 : isGate(input, formula) ? OPEN_GATE : 1;
      return (index) => (isOddlyPlaced(index) ? 2 * size : size);
    }
    const axis =
      name !== undefined && input.axes.includes(name) ? input.axes.lastIndexOf(name) : input.shape.lastIndexOf(length);
    const stride = denseStrides(input.shape)[axis] ?? 1;
    const isScore = scoreInputsOf(formula).includes(input);
    return (index) => {
      const row = Math.floor(index / (stride * length)) * stride + (index % stride);
      return (isSwept(Math.floor(index / stride) % length, length, row, terms) ? live : dead)(isScore, index);
    };
  };
}

const fewTerms = (terms: number): Probe =>
  sweeping(
    terms,
    (isScore) => (isScore ? 0 : 1),
    (isScore) => (isScore ? WEIGHTLESS : 0),
  );

/** One score of each row leads by more than any rounding, so the result is sharp however large the scores are. */
const farBelow = (level: number): Probe =>
  sweeping(
    1,
    (isScore) => (isScore ? -level / 2 : 1),
    (isScore) => (isScore ? -level : 0),
  );

/** Every 1,024 elements have each number of 8 bits from 1 to 4, with either sign. */
const heldValues: Probe = () => (index, stream) => {
  if (index % 2 === 0) return stream.pick(2 * index + 1, [-1, 1]) * 2 ** stream.integer(2 * index + 2, -2, 5);
  const turn = ((index >> 1) + stream.integer(0, 0, 511)) % 512;
  return ((turn & 256 ? -1 : 1) * (128 + (turn & 127))) / (turn & 128 ? 64 : 128);
};

interface ProbeFamily {
  readonly about: string;
  readonly probe: Probe;
  readonly pastF16?: boolean;
  /** The steps that a formula must have, if any. */
  readonly needs?: (formula: Formula) => readonly Step[];
}

const PROBES: Readonly<Record<string, ProbeFamily>> = {
  held: { about: 'powers of two, and numbers of 8 bits from 1 to 4: no format rounds them', probe: heldValues },
  sweep: {
    about: `each row has ${TERMS_SWEPT} terms that count, and the rows together cover every place`,
    probe: fewTerms(TERMS_SWEPT),
    needs: reductionsOf,
  },
  lone: { about: 'each row has one term that counts', probe: fewTerms(1), needs: reductionsOf },
  exact_scores: {
    about: 'one score of each row is 0, and the others are powers of two from −1 to −64: a wrong scale or a cap shows',
    probe: sweeping(
      1,
      (isScore) => Number(!isScore),
      (isScore, index) => (isScore ? -(2 ** (index % 7)) : 0),
    ),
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
        if (input === undefined || step.isInteger || !isPresent(input, params)) return [];
        return [[input.name, confinedSource(input, params, family.probe(step, formula))]];
      });
      return { ...usual.draw(params, stream), ...Object.fromEntries(floats) };
    };
    const { about, pastF16 } = family;
    return suits(family, defaults) ? [[name, { about, pastF16, draw, suits: (params) => suits(family, params) }]] : [];
  });
  return Object.fromEntries(families);
}
