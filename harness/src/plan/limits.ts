/** The cases that every op gets by rule: each size past each count limit, and sizes together past two tiles. */
import { completeParams, conventionsOf, type SomeParams, sizesOf, switchedOn, workOf } from '../case.ts';
import { type Row, thinRow } from '../case-maker.ts';
import { cached } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';
import type { ParamValue, SizeParam } from '../params.ts';
import { formatCount } from '../words.ts';

/** Each size is a ragged way past its limit. The first is past 128 as well. */
export const COUNT_LIMITS = [
  { limit: 256, size: 261 },
  { limit: 1024, size: 1031 },
  { limit: 4096, size: 4133 },
  { limit: 32_768, size: 32_801 },
  { limit: 65_535, size: 65_571 },
] as const;
/** Past two tiles of 128, or of 64 or 32 where that is too large. The two differ, so that swapped sizes show. */
const PAIR_SIZES = [259, 131, 67];
const TOGETHER_SIZES = [67, 35];

function reaches(row: Row, wanted: SomeParams): boolean {
  // A repair may round a size down to a whole pair or group.
  return Object.entries(wanted).every(([name, size]) => Number(row[name]) >= Number(size) - 3);
}

/** A size that cannot grow alone, such as k of a top-k, takes another along. */
function rowAt(spec: OpSpec, why: string, wanted: Readonly<Record<string, number>>): Row[] {
  const needs = Object.entries(wanted).map(([name, size]) => spec.alongside?.(name, size));
  const fixed: SomeParams = Object.assign({}, ...needs, wanted);
  const largest = Math.max(...Object.values(wanted));
  const partners = sizesOf(spec).flatMap(([name, { when }]) =>
    name in fixed || when ? [] : [{ [name]: largest + 1 }],
  );
  for (const partner of [{}, ...partners]) {
    const rows = thinRow(spec, why, { ...fixed, ...partner });
    if (rows.length === 0 || reaches(rows[0], wanted)) return rows;
  }
  return [];
}

/** The first that is small enough for the default level, and the very first for the full level if it is not. */
function largestOf(rows: readonly Row[]): Row[] {
  const usual = rows.find(({ level }) => level === undefined);
  return [...new Set([...rows.slice(0, 1), ...(usual ? [usual] : [])])];
}

/** The cases of the default level that every kernel with this size gets. */
function ownCases(spec: OpSpec, name: string): Row[] {
  const needed = switchedOn(spec, { [name]: 1 });
  const isOptional = (row: Row, [key, [usual]]: [string, readonly ParamValue[]]): boolean =>
    !(key in needed) && (row[key] ?? usual) !== usual;
  const conventions = Object.entries(conventionsOf(spec));
  return spec.cases.filter((row) => row.level === undefined && !conventions.some((each) => isOptional(row, each)));
}

/** Its own cases count, which may have inputs that suit the size better. */
function hasOwnCase(spec: OpSpec, name: string, from: number, to: number): boolean {
  return ownCases(spec, name).some((row) => Number(row[name]) > from && Number(row[name]) <= to);
}

/** A row, and the sizes that it is there for. */
interface Wanted {
  readonly row: Row;
  readonly sizes: readonly string[];
}

function singleRows(spec: OpSpec, name: string): Row[] {
  const { largest } = spec.params[name] as SizeParam;
  const rows = COUNT_LIMITS.map(({ limit, size }, index) =>
    hasOwnCase(spec, name, limit, COUNT_LIMITS[index + 1]?.limit ?? Infinity)
      ? []
      : rowAt(spec, `${name} past ${formatCount(limit)}`, { [name]: size }),
  );
  // The last limit is past the one before, which is only for a size that cannot go so far.
  const [last] = COUNT_LIMITS.slice(-1);
  const goesFurthest = [...rows.flat(), ...ownCases(spec, name)].some(
    (row) => !row.level && Number(row[name]) > last.limit,
  );
  return [
    ...(goesFurthest ? rows.toSpliced(-2, 1) : rows).flat(),
    ...(largest === undefined ? [] : rowAt(spec, `${name} as in the largest real model`, { [name]: largest })),
  ];
}

/** Leaves out each row whose sizes another has too, with at least as much work. */
function withoutRepeats(spec: OpSpec, all: readonly Wanted[]): Row[] {
  const works = new Map(all.map(({ row }) => [row, workOf({ spec, params: completeParams(spec, row) })]));
  const kept: Row[] = [];
  for (const { row, sizes } of all.toSorted((a, b) => Number(works.get(b.row)) - Number(works.get(a.row)))) {
    const isAlike = (other: Row, name: string): boolean =>
      Number(other[name]) >= Number(row[name]) - 4 && Number(other[name]) < 1.25 * Number(row[name]);
    if (!kept.some((other) => other.level === row.level && sizes.every((name) => isAlike(other, name)))) kept.push(row);
  }
  return all.map(({ row }) => row).filter((row) => kept.includes(row));
}

/** The rows for `names`, each alone and in pairs with one another and with those `beside`. */
function rowsFor(spec: OpSpec, names: readonly string[], beside: readonly string[]): Row[] {
  const pairs = names.flatMap((first, index) =>
    [...names.slice(index + 1), ...beside].map((second) => [first, second]),
  );
  const together = (why: string, sizes: readonly string[], ladder: readonly number[]): Wanted[] => {
    const at = (size: number): Row[] =>
      rowAt(spec, why, Object.fromEntries(sizes.map((name, index) => [name, size + 2 * index])));
    return largestOf(ladder.flatMap(at)).map((row) => ({ row, sizes }));
  };
  const singles = names.flatMap((name) => singleRows(spec, name).map((row) => ({ row, sizes: [name] })));
  // A size alone keeps its thin row, where a kernel with few shapes is most likely to take it.
  return [
    ...withoutRepeats(spec, singles),
    ...withoutRepeats(spec, [
      ...pairs.flatMap((pair) => together(`${pair.join(' and ')} both past two tiles`, pair, PAIR_SIZES)),
      ...(names.length > 2 ? together('every size past a tile', names, TOGETHER_SIZES) : []),
    ]),
  ];
}

/** A size that only some kernels have gets rows of its own, so that none of those stands in for a row that all get. */
function listLimitRows(spec: OpSpec): Row[] {
  const common = sizesOf(spec).flatMap(([name, { when }]) => (when ? [] : [name]));
  const optional = sizesOf(spec).flatMap(([name, { when }]) => (when ? [name] : []));
  return [...rowsFor(spec, common, []), ...optional.flatMap((name) => rowsFor(spec, [name], common))];
}

/** What a kernel gets in place of a size that is too costly in its shapes. */
export const LESSER_SIZES = [...COUNT_LIMITS.map(({ size }) => size), ...PAIR_SIZES];

const known = new WeakMap<OpSpec, readonly Row[]>();

export function limitRows(spec: OpSpec): readonly Row[] {
  return spec.crossesLimits === false ? [] : cached(known, spec, () => listLimitRows(spec));
}
