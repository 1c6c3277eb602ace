import { type Case, repairedCase, switchedOn, workOf } from '../case.ts';
import type { Row } from '../case-maker.ts';
import { cached, spread } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';
import type { Params } from '../params.ts';
import type { Level } from '../report.ts';
import type { TestedKernel } from '../trial/kernel.ts';
import { limitRows } from './limits.ts';
import { longCases } from './long.ts';
import { mixedCases } from './mixes.ts';
import { pairCases } from './pairs.ts';

/** At the default level, a kernel's further convention values share about this many cases. */
const CONVENTION_CASES = 24;
const MIN_CASES_A_VALUE = 3;
const PAIR_ROUNDS = { default: 1, full: 4 };
const MIXES_A_ROW = { default: 2, full: Infinity };
const NAN_TWINS = 6;
/** Cases that exist to cross a count limit are not multiplied by conventions and poisons. */
const MAX_WORK_VARIED = 2 ** 16;

export interface NamedCase extends Case {
  readonly level: Row['level'];
  /** It is there for several conventions at once. A kernel may well refuse some together, and that is no gap. */
  readonly isCombined?: boolean;
}

function inConventions(kernel: TestedKernel, row: Row): NamedCase[] {
  const takes = kernel.takesConventions(row);
  const testCase = takes ? repairedCase(kernel.spec, { ...kernel.usualConventions, ...row }) : undefined;
  return testCase === undefined ? [] : [{ ...testCase, level: row.level }];
}

/** The rows that leave a param open, with that param set. */
function varied(kernel: TestedKernel, rows: readonly Row[], name: string, value: Params[string]): NamedCase[] {
  const open = rows.filter((row) => row[name] === undefined && row.level === undefined);
  const cases = open
    .flatMap((row) => inConventions(kernel, { ...switchedOn(kernel.spec, { [name]: value }), ...row } as Row))
    .filter(({ params }) => params[name] === value);
  const small = cases.filter((testCase) => workOf(testCase) <= MAX_WORK_VARIED);
  return small.length > 0 ? small : cases.slice(0, 1);
}

/** Conventions under which the kernel computes in one way. It may well have other code for each such way. */
export interface Path {
  readonly conventions: Params;
  /** It declares less than f32 there, or its usual activations are stored so. */
  readonly isNarrow: boolean;
}

/** The spec's edge cases on each path, then in the kernel's further conventions and with the other poison. */
function listNamedCases(kernel: TestedKernel, level: Level, paths: readonly Path[]): NamedCase[] {
  const atLevel = (row: Row): boolean => row.level !== 'full' || level === 'full';
  const rows = kernel.spec.cases.filter(atLevel);
  const further = Object.entries(kernel.conventions).flatMap(([name, values]) =>
    values.slice(1).map((value) => ({ name, value })),
  );
  const share = level === 'full' ? Infinity : Math.max(MIN_CASES_A_VALUE, Math.ceil(CONVENTION_CASES / further.length));
  const onPath = ({ conventions, isNarrow }: Path, list: readonly Row[]): NamedCase[] =>
    list
      .filter((row) => isNarrow || row.level !== 'narrow')
      .flatMap((row) => inConventions(kernel, { ...conventions, ...row } as Row));
  const [usual, ...others] = paths;
  // A stand-in's calls cross the limits as their own ops.
  const limits = level === 'quick' || kernel.standIn ? [] : limitRows(kernel.spec).filter(atLevel);
  return [
    ...onPath(usual, rows),
    ...further.flatMap(({ name, value }, turn) => spread(varied(kernel, rows, name, value), share, turn)),
    ...spread(varied(kernel, rows, 'poison', 'nan'), level === 'full' ? Infinity : NAN_TWINS, 1),
    // A team may expect the NaN to fail, and must still be able to gate on the finite poison.
    ...rows
      .filter(({ poison }) => poison === 'nan')
      .flatMap((row) => inConventions(kernel, { ...row, poison: 'huge' })),
    ...onPath(usual, limits),
    ...others.flatMap((path) => onPath(path, [...rows, ...limits])),
  ];
}

/** Cases in several further conventions at once. A stand-in's calls get those as their own ops. */
function combinedCases(kernel: TestedKernel, level: Level): Case[] {
  if (level === 'quick' || kernel.standIn) return [];
  return [
    ...pairCases(kernel, PAIR_ROUNDS[level]),
    ...longCases(kernel, [...kernel.spec.cases, ...limitRows(kernel.spec)]),
    ...mixedCases(kernel, MIXES_A_ROW[level]),
  ];
}

const lists = new WeakMap<OpSpec, Map<string, readonly NamedCase[]>>();

/** Kernels that take the same conventions share one list: `opdiff mutants` has dozens for an op. */
export function namedCases(
  kernel: TestedKernel,
  level: Level,
  paths: readonly Path[] = [{ conventions: {}, isNarrow: false }],
): readonly NamedCase[] {
  const known = cached(lists, kernel.spec, () => new Map());
  return cached(known, JSON.stringify([level, kernel.conventions, paths]), () => {
    const cases = listNamedCases(kernel, level, paths);
    const byId = new Map(cases.map((testCase) => [testCase.id, testCase]));
    for (const testCase of combinedCases(kernel, level)) {
      if (!byId.has(testCase.id)) byId.set(testCase.id, { ...testCase, level: undefined, isCombined: true });
    }
    return [...byId.values()];
  });
}
