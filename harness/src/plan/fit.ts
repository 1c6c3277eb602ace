import { type Case, elementsOf, hasParams, paramTable, type SomeParams, sizeNames, workOf } from '../case.ts';
import { roundUp } from '../dtype.ts';
import { isOn, numbersIn, type ParamValue } from '../params.ts';
import type { Level } from '../report.ts';
import type { TestedKernel } from '../trial/kernel.ts';
import { TILES } from './arbitrary.ts';
import { declaredValues } from './coverage.ts';
import { LESSER_SIZES } from './limits.ts';
import {
  changed,
  chosenParams,
  exploreSizes,
  searchAtRandom,
  settle,
  smallest,
  supportedAmong,
  type Tie,
  tiedSteps,
} from './search.ts';

const SMALL_WORK = 2 ** 21;
/** A named case is there for its sizes, so it may grow to keep them: to a head of 128 in two operands, and a little more. */
const ELEMENTS_FOR_A_ROW = 270;
const MAX_NAMED = {
  default: { work: 40 * 2 ** 20, elements: 17 * 2 ** 20 },
  full: { work: 2 ** 31, elements: 2 ** 27 },
};
/** A kernel whose smallest case is larger gets that case, and one for each value that it lists. */
const MAX_WORK_VARIED = 2 ** 28;
/** A size that takes no more of the values tried is taken from a table, and each entry gets a case. */
const MAX_TABLE_ENTRIES = 12;
const ANCHOR_ROUNDS = 20;
const ROUNDS_FOR_A_VALUE = 2;
/** Of the sizes that are known to be supported, this many of the nearest are tried at each step. */
const KNOWN_STEPS = 3;

/** A case is there to reach its sizes, so one that falls short is further away than any likely overshoot. */
function sizeDistance(size: number, wanted: number): number {
  const gap = Math.log2((size + 1) / (wanted + 1));
  return gap >= 0 ? gap : 16 - 4 * gap;
}

function distance({ params }: Case, wanted: Case, names: readonly string[]): number {
  return names.reduce((total, name) => total + sizeDistance(Number(params[name]), Number(wanted.params[name])), 0);
}

/** In place of a value that the kernel's `params` do not list, cases take turns at the listed ones that reach it. */
function withListedValues({ info }: TestedKernel, testCase: Case, turn: number): Case {
  const changes = Object.entries(info.params ?? {}).flatMap(([name, listed]): [string, ParamValue][] => {
    const value = testCase.params[name];
    if (value === undefined || listed.includes(value)) return [];
    const reaching = listed.filter((each) => typeof each !== 'number' || each > Number(value));
    return [[name, reaching[turn % reaching.length] ?? Math.max(...(listed as number[]))]];
  });
  return changed(testCase, Object.fromEntries(changes))[0] ?? testCase;
}

/** A supported case, and the sizes that it stands for. */
interface SizedCase {
  readonly testCase: Case;
  readonly fixed: SomeParams;
}

function entryOf(testCase: Case, names: readonly string[]): SizedCase {
  return { testCase, fixed: Object.fromEntries(names.map((name) => [name, testCase.params[name]])) };
}

/** Moves cases into what a kernel supports. It starts from a supported one, the anchor, and changes a param at a time. */
export class CaseFitter {
  private readonly kernel: TestedKernel;
  private readonly anchor: Case;
  private readonly hints: number[];
  private ties: Promise<Tie[]> | undefined;

  private constructor(kernel: TestedKernel, anchor: Case, hints: number[]) {
    this.kernel = kernel;
    this.anchor = anchor;
    this.hints = hints;
  }

  /** Nothing if no supported case can be found. The numbers in the kernel's reasons are hints. */
  static async of(
    kernel: TestedKernel,
    named: readonly Case[],
    reasons: readonly string[],
  ): Promise<CaseFitter | undefined> {
    const hints = [...new Set([...numbersIn(reasons.join(' ')), ...(kernel.info.hints ?? [])])];
    let anchor = smallest(await kernel.supported(named)) ?? smallest(await supportedAmong(kernel, named));
    for (let round = 0; round < ANCHOR_ROUNDS && !(anchor && workOf(anchor) <= MAX_WORK_VARIED); round++) {
      anchor = smallest([anchor ?? [], await searchAtRandom(kernel, hints, round)].flat());
    }
    return anchor && new CaseFitter(kernel, anchor, hints);
  }

  /** Whether a step toward the wanted case is small enough. */
  private budgetFor(wanted: Case, namedAt: Level | undefined): (step: Case) => boolean {
    const usual = Math.max(SMALL_WORK, 2 * workOf(this.anchor), 2 * workOf(wanted));
    if (namedAt === undefined || namedAt === 'quick') return (step) => workOf(step) <= usual;
    const { work, elements: mostElements } = MAX_NAMED[namedAt];
    const longest = Math.max(...sizeNames(wanted.spec).map((name) => Number(wanted.params[name])));
    const thin = Math.max(2 * SMALL_WORK, ELEMENTS_FOR_A_ROW * longest);
    const elements = namedAt === 'full' ? mostElements : Math.min(mostElements, thin);
    const most = Math.max(work, 8 * workOf(wanted));
    return (step) => workOf(step) <= usual || (workOf(step) <= most && elementsOf(step) <= elements);
  }

  /** For each case, the nearest that the kernel supports. Named cases come with their level. */
  async fit(cases: readonly Case[], namedAt?: Level): Promise<Case[]> {
    const { kernel, anchor } = this;
    if (workOf(anchor) > MAX_WORK_VARIED) return cases.map(() => anchor);
    const ties = await this.explore();
    const sizes = sizeNames(kernel.spec).filter((name) => kernel.meets(name));
    const choices = Object.keys(paramTable(kernel.spec)).filter((name) => kernel.meets(name) && !sizes.includes(name));
    const walks = cases.map((testCase, turn) => {
      const sizeOf = (name: string): number => Number(testCase.params[name]);
      // The largest size is what the case is for, so it has the first claim on the budget, and a thin one the last.
      const names = [...sizes.toSorted((a, b) => sizeOf(b) - sizeOf(a)), ...choices];
      const canWait = (name: string): boolean =>
        sizes.includes(name) && sizeOf(name) <= 2 && Number(anchor.params[name]) < sizeOf(name);
      return {
        wanted: withListedValues(kernel, testCase, turn),
        // Twice, because one param may be held by another that comes later.
        names: [...names.filter((name) => !canWait(name)), ...names, ...names.filter(canWait)],
        isAffordable: this.budgetFor(testCase, namedAt),
        current: anchor,
      };
    });
    // Sizes that depend on each other may trap a walk, so it starts with all that are free at their wanted values.
    const isFree = (name: string): boolean =>
      ties.some(({ names, cases }) => names.join() === name && cases.length > MAX_TABLE_ENTRIES);
    const held = Object.fromEntries(sizes.filter((name) => !isFree(name)).map((name) => [name, anchor.params[name]]));
    const leaps = walks.map(({ wanted }) => changed(wanted, held));
    const landed = await settle(kernel, leaps.flat());
    for (const [index, walk] of walks.entries()) {
      const start = landed.get(leaps[index][0]);
      if (start !== undefined && walk.isAffordable(start)) walk.current = start;
    }
    for (let turn = 0; turn < 2 * (sizes.length + choices.length); turn++) {
      const steps = walks.map(({ current, wanted, names }) => this.stepsToward(current, wanted, names[turn], ties));
      const settled = await settle(kernel, steps.flat());
      for (const [index, walk] of walks.entries()) {
        const options = steps[index].flatMap((step) => settled.get(step) ?? []);
        const ranked = [...options.filter(walk.isAffordable), walk.current];
        if (sizes.includes(walk.names[turn]))
          ranked.sort((a, b) => distance(a, walk.wanted, sizes) - distance(b, walk.wanted, sizes));
        walk.current = ranked[0];
      }
    }
    return walks.map(({ current }) => current);
  }

  /** The smallest cases for what `planned` lacks: each value that the kernel declares, and each size above 1. */
  async complete(planned: readonly Case[], refusesSome: boolean): Promise<Case[]> {
    const { kernel, anchor, hints } = this;
    const found = refusesSome ? [...(await this.tableEntries()), ...(await this.alternativesTo(planned))] : [];
    const lacks = (fixed: SomeParams): boolean => !planned.some((each) => hasParams(each, fixed));
    const values = declaredValues(kernel).filter(lacks);
    const stuck = sizeNames(kernel.spec).filter(
      (name) => kernel.meets(name) && planned.every(({ params }) => Number(params[name]) <= 1),
    );
    const search = async (fixed: SomeParams, isWanted: (each: Case) => boolean): Promise<Case | undefined> => {
      const bases = [anchor, ...planned, ...(await this.explore()).flatMap(({ cases }) => cases)];
      const known = await supportedAmong(
        kernel,
        bases.flatMap((base) => changed(base, fixed)),
      );
      // A value may be free only under another choice.
      for (let round = 0; round < ROUNDS_FOR_A_VALUE && !known.some(isWanted); round++) {
        known.push(...(await searchAtRandom(kernel, hints, round, fixed)));
      }
      return smallest(known.filter(isWanted));
    };
    const searched: (Case | undefined)[] = [];
    for (const fixed of values) searched.push(await search(fixed, (each) => hasParams(each, fixed)));
    for (const name of stuck) searched.push(await search({}, ({ params }) => Number(params[name]) > 1));
    return [
      ...found.filter(({ fixed }) => lacks(fixed)).map(({ testCase }) => testCase),
      ...searched.flatMap((each) => each ?? []),
    ];
  }

  private async tableEntries(): Promise<SizedCase[]> {
    return (await this.explore()).flatMap(({ names, cases }) => {
      const entries = new Map(cases.map((testCase) => [testCase.id, entryOf(testCase, names)]));
      return entries.size <= MAX_TABLE_ENTRIES ? [...entries.values()] : [];
    });
  }

  /** A function in `params` shows its list only when it refuses, so it is asked about a size beside each case's. */
  private async alternativesTo(planned: readonly Case[]): Promise<SizedCase[]> {
    const { kernel } = this;
    const entries = new Map<string, SizedCase>();
    for (const name of sizeNames(kernel.spec).filter((each) => kernel.info.params?.[each] === undefined)) {
      const probes = planned.flatMap((base) => changed(base, { [name]: 2 * Number(base.params[name]) + 1 }));
      const answers = await kernel.ask(probes);
      const offered = answers.flatMap((answer, index) =>
        (('reason' in answer && answer.instead?.[name]) || []).flatMap((size) =>
          changed(probes[index], { [name]: size }),
        ),
      );
      for (const testCase of (await supportedAmong(kernel, offered)).sort((a, b) => workOf(b) - workOf(a))) {
        entries.set(`${name}=${testCase.params[name]}`, entryOf(testCase, [name]));
      }
    }
    return [...entries.values()];
  }

  private explore(): Promise<Tie[]> {
    this.ties ??= exploreSizes(this.kernel, this.anchor, this.hints);
    return this.ties;
  }

  /** `current` with one param at the wanted value. A size may also go to a whole tile, and take its ties along. */
  private stepsToward(current: Case, wanted: Case, name: string, ties: readonly Tie[]): Case[] {
    const value = chosenParams(wanted)[name];
    if (chosenParams(current)[name] === value || !isOn(paramTable(current.spec)[name], wanted.params)) return [];
    if (paramTable(current.spec)[name].kind !== 'size') return changed(current, { [name]: value });
    const tiles = [1, ...TILES, Number(this.anchor.params[name]) || 1];
    const values = [...new Set(tiles.map((tile) => roundUp(Number(value), tile)))];
    const lesser = LESSER_SIZES.filter((size) => size < Number(value) && size > Number(current.params[name]));
    const own = ties.filter(({ names }) => names.includes(name));
    const known = own.flatMap(({ names, cases }) =>
      cases
        .toSorted((a, b) => distance(a, wanted, names) - distance(b, wanted, names))
        .slice(0, KNOWN_STEPS)
        .map(({ params }) => Object.fromEntries(names.map((each) => [each, params[each]]))),
    );
    const tied = own.filter(({ names }) => names.length > 1);
    return [
      ...[...[...values, ...lesser].map((size) => ({ [name]: size })), ...known].flatMap((changes) =>
        changed(current, changes),
      ),
      ...tied.flatMap(({ names }) => values.flatMap((size) => tiedSteps(current, name, size, names))),
    ];
  }
}
