import { type Case, paramTable, sizeNames, workOf } from '../case.ts';
import { roundUp } from '../dtype.ts';
import type { ParamValue } from '../params.ts';
import type { Lane } from '../run/lane.ts';
import {
  changed,
  chosenParams,
  exploreSizes,
  MAX_WORK_SEARCHED,
  searchAtRandom,
  settle,
  smallest,
  supportedAmong,
  type Tie,
  tiedSteps,
} from './search.ts';

const TILES = [2, 4, 8, 16, 32, 64, 128, 256, 512, 1024];
const SMALL_WORK = 2 ** 21;
const ANCHOR_ROUNDS = 20;
const ROUNDS_FOR_A_STUCK_SIZE = 2;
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
function withListedValues({ kernel }: Lane, testCase: Case, turn: number): Case {
  const changes = Object.entries(kernel.params ?? {}).flatMap(([name, listed]): [string, ParamValue][] => {
    const value = testCase.params[name];
    if (value === undefined || listed.includes(value)) return [];
    const reaching = listed.filter((each) => typeof each !== 'number' || each > Number(value));
    return [[name, reaching[turn % reaching.length] ?? Math.max(...(listed as number[]))]];
  });
  return changed(testCase, Object.fromEntries(changes))[0] ?? testCase;
}

/** Moves cases into what a kernel supports. It starts from a supported one, the anchor, and changes a param at a time. */
export class CaseFitter {
  private readonly lane: Lane;
  private readonly anchor: Case;
  private readonly hints: number[];
  private ties: Promise<Tie[]> | undefined;

  private constructor(lane: Lane, anchor: Case, hints: number[]) {
    this.lane = lane;
    this.anchor = anchor;
    this.hints = hints;
  }

  /** Nothing if no supported case can be found. The numbers in the kernel's reasons are hints. */
  static async of(lane: Lane, named: readonly Case[], reasons: readonly string[]): Promise<CaseFitter | undefined> {
    const hints = [...new Set(reasons.join(' ').match(/\d+/g))].map(Number);
    const affordable = (cases: Case[]): Case[] => cases.filter((each) => workOf(each) <= MAX_WORK_SEARCHED);
    let anchor = smallest(await lane.supported(named)) ?? smallest(affordable(await supportedAmong(lane, named)));
    for (let round = 0; anchor === undefined && round < ANCHOR_ROUNDS; round++) {
      anchor = smallest(affordable(await searchAtRandom(lane, hints, round)));
    }
    return anchor && new CaseFitter(lane, anchor, hints);
  }

  /** For each case, the nearest that the kernel supports. */
  async fit(cases: readonly Case[]): Promise<Case[]> {
    const { lane, anchor } = this;
    const ties = await this.explore();
    const walks = cases.map((testCase, turn) => ({
      wanted: withListedValues(lane, testCase, turn),
      maxWork: Math.max(SMALL_WORK, 2 * workOf(anchor), 2 * workOf(testCase)),
      current: anchor,
    }));
    const sizes = sizeNames(lane.spec);
    const names = Object.keys(paramTable(lane.spec));
    // Twice, because one param may be held by another that comes later.
    for (const name of [...names, ...names]) {
      const steps = walks.map(({ current, wanted }) => this.stepsToward(current, wanted, name, ties));
      const settled = await settle(lane, steps.flat());
      for (const [index, walk] of walks.entries()) {
        const options = steps[index].flatMap((step) => settled.get(step) ?? []);
        const ranked = [...options.filter((step) => workOf(step) <= walk.maxWork), walk.current];
        if (sizes.includes(name))
          ranked.sort((a, b) => distance(a, walk.wanted, sizes) - distance(b, walk.wanted, sizes));
        walk.current = ranked[0];
      }
    }
    return walks.map(({ current }) => current);
  }

  /** The smallest cases for what `planned` lacks: each value that the kernel lists, and each size above 1. */
  async complete(planned: readonly Case[]): Promise<Case[]> {
    const { lane, anchor, hints } = this;
    const listed = Object.entries(lane.kernel.params ?? {}).flatMap(([name, values]) =>
      name in anchor.params ? values.map((value) => ({ name, value })) : [],
    );
    const needs = [
      ...sizeNames(lane.spec).map((name) => (each: Case) => Number(each.params[name]) > 1),
      ...listed.map(
        ({ name, value }) =>
          (each: Case) =>
            each.params[name] === value,
      ),
    ].filter((need) => !planned.some(need));
    if (needs.length === 0) return [];
    const known = [
      ...(await supportedAmong(
        lane,
        listed.flatMap(({ name, value }) => changed(anchor, { [name]: value })),
      )),
      ...(await this.explore()).flatMap(({ cases }) => cases),
    ];
    // A size may be free to grow only under another choice.
    for (let round = 0; round < ROUNDS_FOR_A_STUCK_SIZE && !needs.every((need) => known.some(need)); round++) {
      known.push(...(await searchAtRandom(lane, hints, round)));
    }
    return needs
      .flatMap((need) => smallest(known.filter(need)) ?? [])
      .filter((each) => workOf(each) <= MAX_WORK_SEARCHED);
  }

  private explore(): Promise<Tie[]> {
    this.ties ??= exploreSizes(this.lane, this.anchor, this.hints);
    return this.ties;
  }

  /** `current` with one param at the wanted value. A size may also go to a whole tile, and take its ties along. */
  private stepsToward(current: Case, wanted: Case, name: string, ties: readonly Tie[]): Case[] {
    const value = chosenParams(wanted)[name];
    if (chosenParams(current)[name] === value) return [];
    if (paramTable(current.spec)[name].kind !== 'size') return changed(current, { [name]: value });
    const tiles = [1, ...TILES, Number(this.anchor.params[name]) || 1];
    const values = [...new Set(tiles.map((tile) => roundUp(Number(value), tile)))];
    const own = ties.filter(({ names }) => names.includes(name));
    const known = own.flatMap(({ names, cases }) =>
      cases
        .toSorted((a, b) => distance(a, wanted, names) - distance(b, wanted, names))
        .slice(0, KNOWN_STEPS)
        .map(({ params }) => Object.fromEntries(names.map((each) => [each, params[each]]))),
    );
    const tied = own.filter(({ names }) => names.length > 1);
    return [
      ...[...values.map((size) => ({ [name]: size })), ...known].flatMap((changes) => changed(current, changes)),
      ...tied.flatMap(({ names }) => values.flatMap((size) => tiedSteps(current, name, size, names))),
    ];
  }
}
