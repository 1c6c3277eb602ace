/** Finding any case, and the sizes around it, that a kernel supports. Nothing runs: the kernel is only asked. */
import { type Case, defaultOf, paramTable, repairedCase, type SomeParams, sizesOn, workOf } from '../case.ts';
import { cached } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';
import { isOn, type Param, type ParamValue, type SizeParam } from '../params.ts';
import { Stream } from '../random.ts';
import type { TestedKernel } from '../trial/kernel.ts';

const POWERS_OF_TWO = Array.from({ length: 15 }, (_, power) => 2 ** power);
const MODEL_SIZES = [
  3, 5, 6, 7, 12, 14, 24, 28, 40, 48, 80, 96, 112, 192, 384, 576, 768, 896, 1536, 2560, 3072, 3584, 5120,
];
/** Tried for a size that none of the usual values lifts above 1. */
const RARE_SIZES = [1, 32].flatMap((step) => Array.from({ length: 1024 }, (_, index) => step * (index + 1)));
const CANDIDATES_A_ROUND = 1000;
/** The groups of more sizes than this are too many to try. */
const MAX_SIZES_SEARCHED_WIDELY = 5;
/** Pairs of larger values are tried only where so few sizes are held that the pairs are few too. */
const MAX_SIZE_IN_A_PAIR = 512;
/** A declared size may follow another, which the op then repairs, and so on. */
const MAX_SETTLING_ROUNDS = 4;
const MAX_CHANGES_KEPT = 4096;

/** The params of a case, less the reals at their default and all that are off: those go on following the others. */
export function chosenParams({ spec, params }: Case): SomeParams {
  const follows = (name: string, param = spec.params[name]): boolean =>
    param !== undefined &&
    (!isOn(param, params) || (param.kind === 'real' && params[name] === defaultOf(param, params)));
  return Object.fromEntries(Object.entries(params).filter(([name]) => !follows(name)));
}

const changesBySpec = new WeakMap<OpSpec, Map<string, Case[]>>();

/** Many walks take the same step, so it is kept. Each gets a case of its own, as `settle` tells them by identity. */
export function changed(base: Case, changes: SomeParams): Case[] {
  const known = cached(changesBySpec, base.spec, () => new Map());
  if (known.size >= MAX_CHANGES_KEPT) known.clear();
  const repair = (): Case[] => [repairedCase(base.spec, { ...chosenParams(base), ...changes }) ?? []].flat();
  return cached(known, `${base.id} ${Object.entries(changes)}`, repair).map((testCase) => ({ ...testCase }));
}

/** The least size that reaches the wanted one, or else the largest. */
function nearestOf(values: readonly ParamValue[], wanted: ParamValue): ParamValue {
  if (typeof wanted !== 'number') return values[0];
  const sorted = (values as number[]).toSorted((a, b) => a - b);
  return sorted.find((value) => value >= wanted) ?? sorted[sorted.length - 1];
}

/** For each candidate, itself or what the kernel's `params` make of it, if the kernel supports that. */
export async function settle(kernel: TestedKernel, candidates: readonly Case[], round = 1): Promise<Map<Case, Case>> {
  const settled = new Map<Case, Case>();
  const moved = new Map<Case, Case>();
  for (const [index, answer] of (await kernel.ask(candidates)).entries()) {
    const candidate = candidates[index];
    if ('precision' in answer) settled.set(candidate, candidate);
    if (!('instead' in answer)) continue;
    const nearest = Object.entries(answer.instead ?? {}).map(([name, values]) => [
      name,
      nearestOf(values, candidate.params[name]),
    ]);
    for (const next of changed(candidate, Object.fromEntries(nearest))) moved.set(next, candidate);
  }
  if (moved.size === 0 || round > MAX_SETTLING_ROUNDS) return settled;
  for (const [next, end] of await settle(kernel, [...moved.keys()], round + 1))
    settled.set(moved.get(next) as Case, end);
  return settled;
}

export async function supportedAmong(kernel: TestedKernel, candidates: readonly Case[]): Promise<Case[]> {
  return [...(await settle(kernel, candidates)).values()];
}

export function smallest(cases: readonly Case[]): Case | undefined {
  return cases.toSorted((a, b) => workOf(a) - workOf(b))[0];
}

function searchValue(
  param: Param,
  hints: number[],
  earlier: number[],
  isWide: boolean,
  stream: Stream,
): ParamValue | undefined {
  if ('values' in param) return stream.pick(0, [param.values[0], ...param.values]);
  if (param.kind === 'real') return stream.pick(0, [undefined, undefined, undefined, ...param.draws]);
  const { min = 1, typical = [] } = param;
  const common = [[min], earlier, POWERS_OF_TWO, POWERS_OF_TWO.slice(0, 7), MODEL_SIZES];
  const filled = [[undefined], typical, hints, ...(isWide ? common : [])].filter((pool) => pool.length > 0);
  return stream.pick<number | undefined>(1, stream.pick(0, filled));
}

/** The supported ones of a round of random cases. `hints`, and sizes that the case has already, are tried often. */
export async function searchAtRandom(
  kernel: TestedKernel,
  hints: number[],
  round: number,
  fixed: SomeParams = {},
): Promise<Case[]> {
  const { spec, info } = kernel;
  const candidates = Array.from({ length: CANDIDATES_A_ROUND }, (_, index) => {
    const earlier: number[] = [];
    const pairs = Object.entries(paramTable(spec)).map(([name, param]) => {
      const stream = new Stream(`${round}/${index}/${name}`);
      const listed = kernel.conventions[name] ?? info.accepts[name] ?? info.params?.[name];
      const value =
        listed === undefined ? searchValue(param, hints, earlier, index % 2 === 0, stream) : stream.pick(0, listed);
      if (param.kind === 'size' && value !== undefined) earlier.push(Number(value));
      return [name, value];
    });
    return repairedCase(spec, { ...Object.fromEntries(pairs), ...fixed }) ?? [];
  });
  return supportedAmong(kernel, candidates.flat());
}

/** One size set to a value, with those that are tied to it moved in proportion, and by the same amount. */
export function tiedSteps(base: Case, name: string, value: number, tie: readonly string[]): Case[] {
  const from = Number(base.params[name]);
  const ways = [(size: number) => (size * value) / from, (size: number) => size + value - from];
  const changes = ways
    .slice(tie.length > 1 ? 0 : 1)
    .map((move) => Object.fromEntries(tie.map((each) => [each, move(Number(base.params[each]))])));
  return changes.flatMap((change) => changed(base, change));
}

/** Sizes that change together, and the supported cases that show it. One size alone is a tie too. */
export interface Tie {
  readonly names: readonly string[];
  readonly cases: readonly Case[];
}

function groupsOf(names: readonly string[], count: number): string[][] {
  if (count === 0) return [[]];
  return names.flatMap((name, index) => groupsOf(names.slice(index + 1), count - 1).map((rest) => [name, ...rest]));
}

function usualValues({ spec, info }: TestedKernel, anchor: Case, name: string, hints: readonly number[]): number[] {
  const size = Number(anchor.params[name]);
  const { typical = [] } = spec.params[name] as SizeParam;
  const listed = (info.params?.[name] ?? []) as number[];
  const near = [size + 1, 2 * size, 3 * size, 5 * size];
  return [...new Set([...near, ...listed, ...typical, ...hints, ...POWERS_OF_TWO, ...MODEL_SIZES])];
}

/** How the sizes of a supported case can change: each alone, and then those that cannot grow alone in groups. */
export async function exploreSizes(kernel: TestedKernel, anchor: Case, hints: readonly number[]): Promise<Tie[]> {
  const sizes = sizesOn(kernel.spec, anchor.params).map(([name]) => name);
  const sizeIn = ({ params }: Case, name: string): number => Number(params[name]);
  const usual = (name: string): number[] => usualValues(kernel, anchor, name, hints);
  const ties: Tie[] = [];
  const record = async (names: string[], candidates: Case[]): Promise<void> => {
    const moved = (each: Case): string[] => sizes.filter((name) => sizeIn(each, name) !== sizeIn(anchor, name));
    const cases = (await supportedAmong(kernel, candidates)).filter((each) => moved(each).join() === names.join());
    if (cases.length > 0) ties.push({ names, cases });
  };
  const moveTogether = async (groups: string[][], valuesOf: (name: string) => number[]): Promise<void> => {
    for (const group of groups) {
      const leader = group.find((name) => sizeIn(anchor, name) > 0) ?? group[0];
      await record(
        group,
        valuesOf(leader).flatMap((value) => tiedSteps(anchor, leader, value, group)),
      );
    }
  };
  const neverAbove = (name: string, limit: number): boolean =>
    ties.every(({ cases }) => cases.every((each) => sizeIn(each, name) <= limit));

  await moveTogether(groupsOf(sizes, 1), usual);
  const held = sizes.filter(
    (name) => neverAbove(name, sizeIn(anchor, name)) && kernel.info.params?.[name]?.length !== 1,
  );
  const areFew = held.length <= MAX_SIZES_SEARCHED_WIDELY;
  await moveTogether(
    (areFew ? [2, 3, 4] : [2]).flatMap((count) => groupsOf(held, count)),
    usual,
  );
  // Pairs that follow no rule, such as keys of 192 with values of 128.
  for (const [a, b] of areFew ? groupsOf(held, 2) : []) {
    const [ofA, ofB] = [a, b].map((name) =>
      usual(name).filter((value) => held.length <= 3 || value <= MAX_SIZE_IN_A_PAIR),
    );
    await record(
      [a, b],
      ofA.flatMap((first) => ofB.flatMap((second) => changed(anchor, { [a]: first, [b]: second }))),
    );
  }
  const stuck = held.filter((name) => sizeIn(anchor, name) <= 1 && neverAbove(name, 1));
  await moveTogether([...groupsOf(stuck, 1), ...(areFew ? groupsOf(stuck, 2) : [])], () => RARE_SIZES);
  return ties;
}
