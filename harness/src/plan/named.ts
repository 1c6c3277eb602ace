import { type Case, repairedCase, type SomeParams, workOf } from '../case.ts';
import type { OpSpec } from '../op-spec.ts';
import type { Params } from '../params.ts';
import type { Level } from '../report.ts';
import type { Lane } from '../trial/lane.ts';

/** At the default level, a kernel's further convention values share about this many cases. */
const CONVENTION_CASES = 24;
const MIN_CASES_A_VALUE = 3;
const NAN_TWINS = 6;
/** Cases that exist to cross a count limit are not multiplied by conventions and poisons. */
const MAX_WORK_VARIED = 2 ** 16;

export interface NamedCase extends Case {
  readonly why: string;
  readonly large: boolean;
}

type Row = SomeParams & { readonly why: string; readonly level?: 'full' };

function inConventions(lane: Lane, row: Row, changes: Params = {}): NamedCase[] {
  const takes = Object.entries(lane.conventions).every(([name, values]) => values.includes(row[name] ?? values[0]));
  const testCase = takes ? repairedCase(lane.spec, { ...lane.usualConventions, ...row, ...changes }) : undefined;
  return testCase === undefined ? [] : [{ ...testCase, why: row.why, large: row.level === 'full' }];
}

/** `count` items, evenly spaced, starting further on for each `turn`. */
function spread<T>(items: readonly T[], count: number, turn: number): T[] {
  if (items.length <= count) return [...items];
  return Array.from(
    { length: count },
    (_, index) => items[(Math.floor((index * items.length) / count) + turn) % items.length],
  );
}

/** The rows that leave a param open, with that param set. */
function varied(lane: Lane, rows: readonly Row[], name: string, value: Params[string]): NamedCase[] {
  const open = rows.filter((row) => row[name] === undefined && row.level === undefined);
  const cases = open.flatMap((row) => inConventions(lane, row, { [name]: value }));
  const small = cases.filter((testCase) => workOf(testCase) <= MAX_WORK_VARIED);
  return small.length > 0 ? small : cases.slice(0, 1);
}

/** The spec's edge cases in the kernel's conventions, then in its further conventions and with the other poison. */
function listNamedCases(lane: Lane, level: Level): NamedCase[] {
  const rows = (lane.spec.cases as readonly Row[]).filter((row) => row.level === undefined || level === 'full');
  const further = Object.entries(lane.conventions).flatMap(([name, values]) =>
    values.slice(1).map((value) => ({ name, value })),
  );
  const share = level === 'full' ? Infinity : Math.max(MIN_CASES_A_VALUE, Math.ceil(CONVENTION_CASES / further.length));
  return [
    ...rows.flatMap((row) => inConventions(lane, row)),
    ...further.flatMap(({ name, value }, turn) => spread(varied(lane, rows, name, value), share, turn)),
    ...spread(varied(lane, rows, 'poison', 'nan'), level === 'full' ? Infinity : NAN_TWINS, 1),
    // A team may expect the NaN to fail, and must still be able to gate on the finite poison.
    ...rows.filter(({ poison }) => poison === 'nan').flatMap((row) => inConventions(lane, row, { poison: 'huge' })),
  ];
}

const lists = new WeakMap<OpSpec, Map<string, readonly NamedCase[]>>();

/** Kernels that take the same conventions share one list. */
export function namedCases(lane: Lane, level: Level): readonly NamedCase[] {
  const known = lists.get(lane.spec) ?? new Map<string, readonly NamedCase[]>();
  const key = JSON.stringify([level, lane.conventions]);
  const cases = known.get(key) ?? listNamedCases(lane, level);
  lists.set(lane.spec, known.set(key, cases));
  return cases;
}
