/**
 * Inputs for kernels of 16 or 8 bits. One lost term among a thousand moves a random output by less than one bf16 step,
 * so here each output has few terms, and each term decides some output. Every format holds these numbers.
 */
import { turnOf } from '../case.ts';
import { mapRecord } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';
import { isOn, type Params } from '../params.ts';
import type { Stream } from '../random.ts';
import { constant, elements, type Source } from '../sources.ts';
import { confinedSource, rangeOf } from './families.ts';
import { pairedSweep, pairValues } from './score-pair.ts';
import { type Formula, type Step, stepsOf } from './step.ts';
import { isOnlyAdded, type Sweep, sweepsOf, TERMS_SWEPT, type TermValue } from './sweeps.ts';
import type { DeclaredInput } from './trace.ts';
import { unmaskingValues } from './unmasking.ts';

/** A score that leaves nothing of its exponential. */
const WEIGHTLESS = -1024;
/** Its exponential is 6·10⁻⁶: nothing alone, and 40% of the total in a row of 65,000. */
const FAINT = -12;

type ValueAt = (index: number, stream: Stream) => number;
type Probe = (input: Step, formula: Formula, turn: number) => ValueAt;
type SweepIn = (formula: Formula) => Sweep | undefined;

interface ProbeFamily {
  readonly about: string;
  readonly probe: Probe;
  readonly spread?: boolean;
  readonly pastF16?: boolean;
  /** The sum that it is about, which a formula must have. */
  readonly sweepIn?: SweepIn;
  /** Its rows together cover every place of that sum. */
  readonly covers?: boolean;
}

function sweeping(sweepIn: SweepIn, terms: number, termValue: TermValue): Pick<ProbeFamily, 'probe' | 'sweepIn'> {
  return {
    sweepIn,
    probe: (input, formula, turn) => (sweepIn(formula) as Sweep).valuesOf(input, terms, turn, termValue),
  };
}

const firstSum: SweepIn = (formula) => sweepsOf(formula)[0];
const firstOfScores: SweepIn = (formula) => sweepsOf(formula).find(({ hasScores }) => hasScores);

function counted(isLive: boolean, isScore: boolean): number {
  if (isScore) return isLive ? 0 : WEIGHTLESS;
  return Number(isLive);
}

/** One score of each row leads by more than any rounding, so the result is sharp however large the scores are. */
function farBelow(level: number): ReturnType<typeof sweeping> {
  return sweeping(firstOfScores, 1, (isLive) => (isLive ? -level / 2 : -level));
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

/** `sweep`, and `sweep_2` and so on for each later sum that needs other inputs. */
function sweepFamilies(formula: Formula): Record<string, ProbeFamily> {
  const sweeps = sweepsOf(formula);
  const families = sweeps.flatMap((sweep, at) => {
    if (at > 0 && (sweep.swept.length === 0 || sweeps.slice(0, at).some((other) => other.isLike(sweep)))) return [];
    const live = sweep.terms === 1 ? 'one term that counts' : `${sweep.terms} terms that count`;
    const ofRows = `each row has ${live}, and the rows together cover every place`;
    const about = at === 0 ? ofRows : `the same for sum ${at + 1} of the formula`;
    const family = { about, covers: true, ...sweeping((each) => sweepsOf(each)[at], TERMS_SWEPT, counted) };
    return [[at === 0 ? 'sweep' : `sweep_${at + 1}`, family]];
  });
  return Object.fromEntries(families);
}

const ELEMENT_PROBES: Readonly<Record<string, ProbeFamily>> = {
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
};

const SUM_PROBES: Readonly<Record<string, ProbeFamily>> = {
  lone: { about: 'each row has one term that counts', ...sweeping(firstSum, 1, counted) },
  exact_scores: {
    about: 'one score of each row is 0, and the others are powers of two from −1 to −64: a wrong scale or a cap shows',
    ...sweeping(firstOfScores, 1, (isLive, _, index) => (isLive ? 0 : -(2 ** (index % 7)))),
  },
  score_pair: {
    about: 'each query sees two keys, with scores unlike any other query’s: a wrong scale shows in the gain',
    sweepIn: pairedSweep,
    probe: (input, formula) => pairValues(input, formula, WEIGHTLESS),
    spread: true,
  },
  long_tail: {
    about: `one score of each row is 0, and the others ${-FAINT} lower: each weighs next to nothing, but together they count`,
    ...sweeping(firstOfScores, 1, (isLive) => (isLive ? 0 : FAINT)),
  },
  below_masks: { about: 'scores of −2¹⁵, and one of half that size in each row', ...farBelow(2 ** 15) },
  far_below: { about: 'scores of −2⁴⁰, and one of half that size in each row', ...farBelow(2 ** 40), pastF16: true },
};

function countingUp([low, high]: readonly number[]): Source {
  return elements((index) => low + (index % (high + 1 - low)));
}

function coverOf({ length, rows, terms }: Sweep): { length: number; turns: number } {
  return { length, turns: Math.ceil(Math.ceil(length / terms) / rows) };
}

/** Indices and whatever the formula does not read come from `usual`, the default family. */
export function probeFamilies(
  inputs: readonly DeclaredInput[],
  usual: OpSpec['families'][string],
  formulaAt: (params: Params) => Formula,
  defaults: Params,
): OpSpec['families'] {
  const suits = ({ sweepIn }: ProbeFamily, params: Params): boolean =>
    !sweepIn || sweepIn(formulaAt(params)) !== undefined;
  const probes = { ...ELEMENT_PROBES, ...sweepFamilies(formulaAt(defaults)), ...SUM_PROBES };
  const families = Object.entries(probes).flatMap(([name, family]): [string, OpSpec['families'][string]][] => {
    const draw: OpSpec['families'][string]['draw'] = (params, stream) => {
      const formula = formulaAt(params);
      const tables = family.sweepIn?.(formula)?.tables ?? [];
      const probed = stepsOf(formula).flatMap((step) => {
        const input = inputs.find(({ name }) => step.kind === 'input' && step.name === name);
        if (input === undefined || !isOn(input, params)) return [];
        if (step.isInteger) return tables.includes(step) ? [[input.name, countingUp(rangeOf(input, params))]] : [];
        return [[input.name, confinedSource(input, params, family.probe(step, formula, turnOf(params)))]];
      });
      const ranges = Object.fromEntries(inputs.map((input) => [input.name, rangeOf(input, params)]));
      const unmasking = family.covers ? unmaskingValues(formula, ranges) : {};
      return { ...usual.draw(params, stream), ...mapRecord(unmasking, constant), ...Object.fromEntries(probed) };
    };
    const { about, pastF16, spread, covers, sweepIn } = family;
    const cover = covers ? (params: Params) => coverOf(sweepIn?.(formulaAt(params)) as Sweep) : undefined;
    return suits(family, defaults)
      ? [[name, { about, pastF16, spread, cover, draw, suits: (params) => suits(family, params) }]]
      : [];
  });
  return Object.fromEntries(families);
}
