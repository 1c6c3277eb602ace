import { type Case, paramTable, repairedCase, sizeNames } from '../case.ts';
import type { OpSpec } from '../op-spec.ts';
import type { Params } from '../params.ts';
import { TILES } from '../plan/arbitrary.ts';

/** One tile alone may take a path of its own. */
const TILE_PROBES = TILES.flatMap((tile) => [tile, 3 * tile]);
/** A bug can hide on some inputs, such as zeros, in cases where it does apply. */
const MIN_SHARE_FAILING = 0.85;
const MIN_CASES = 3;

interface Condition {
  readonly text: string;
  /** The size that it turns on, and values of it that would tell it from its neighbours. */
  readonly probes?: { readonly name: string; readonly sizes: readonly number[] };
  holds(params: Params): boolean;
}

function sizeConditions(name: string, failing: readonly Params[], others: readonly string[]): Condition[] {
  const values = failing.map((params) => Number(params[name]));
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const sizeIn = (params: Params): number => Number(params[name]);
  const probes = { name, sizes: TILE_PROBES };
  const byTile = TILES.flatMap((tile): Condition[] => [
    { text: `${name} is not a multiple of ${tile}`, probes, holds: (p) => sizeIn(p) % tile !== 0 },
    { text: `${name} is a multiple of ${tile}`, probes, holds: (p) => sizeIn(p) % tile === 0 },
  ]);
  return [
    ...byTile,
    { text: `${name} is ${least} or more`, holds: (p) => sizeIn(p) >= least },
    { text: `${name} is ${most} or less`, holds: (p) => sizeIn(p) <= most },
    ...others.map((other): Condition => ({ text: `${name} is above ${other}`, holds: (p) => p[name] > p[other] })),
  ];
}

function conditionsOf(spec: OpSpec, failing: readonly Params[], passing: readonly Params[]): Condition[] {
  const sizes = sizeNames(spec);
  const byValue = Object.keys(paramTable(spec)).flatMap((name) => {
    const value = failing[0][name];
    const is = { text: `${name} is ${value}`, holds: (p: Params) => p[name] === value };
    const passingValues = sizes.includes(name) ? [] : [...new Set(passing.map((params) => params[name]))];
    return [
      is,
      ...passingValues.map((other) => ({ text: `${name} is not ${other}`, holds: (p: Params) => p[name] !== other })),
    ];
  });
  return [...byValue, ...sizes.flatMap((name) => sizeConditions(name, failing, sizes))];
}

/** A condition on the params, or two, that every failure meets and hardly any pass does. */
function separate(spec: OpSpec, failing: readonly Params[], passing: readonly Params[]): Condition[] {
  if (failing.length < MIN_CASES || passing.length < MIN_CASES) return [];
  const necessary = conditionsOf(spec, failing, passing).filter(({ holds }) => failing.every(holds));
  const chosen: Condition[] = [];
  let unexplained = passing;
  while (chosen.length < 2) {
    const left = necessary.map((condition) => ({ condition, passes: unexplained.filter(condition.holds) }));
    const [best] = left.sort((a, b) => a.passes.length - b.passes.length);
    if (best === undefined || unexplained.length - best.passes.length < MIN_CASES) return [];
    chosen.push(best.condition);
    unexplained = best.passes;
    if (failing.length >= MIN_SHARE_FAILING * (failing.length + unexplained.length)) return chosen;
  }
  return [];
}

/**
 * When the kernel fails, in words. The cases at hand may not tell a tile of 16 from one of 64, so `fails` is asked about
 * `example` at each tile size; it answers undefined for a case that it cannot run.
 */
export async function failsWhen(
  example: Case,
  known: { readonly failing: readonly Params[]; readonly passing: readonly Params[] },
  fails: (probe: Case) => Promise<boolean | undefined>,
): Promise<string | undefined> {
  const { spec, params } = example;
  const [failing, passing] = [[...known.failing], [...known.passing]];
  for (const { probes } of separate(spec, failing, passing)) {
    const cases = probes?.sizes.flatMap((size) => repairedCase(spec, { ...params, [probes.name]: size }) ?? []);
    for (const probe of cases ?? []) {
      const failed = await fails(probe);
      if (failed !== undefined) (failed ? failing : passing).push(probe.params);
    }
  }
  const conditions = separate(spec, failing, passing);
  return conditions.length === 0 ? undefined : conditions.map(({ text }) => text).join(' and ');
}
