/** The cases that every op gets by rule: each size past each count limit, and sizes together past two tiles. */
import { type SomeParams, sizesOf } from '../case.ts';
import { type Row, thinRow } from '../case-maker.ts';
import { cached } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';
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
  const partners = sizesOf(spec).flatMap(([name]): SomeParams[] => (name in fixed ? [] : [{ [name]: largest + 1 }]));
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

/** Its own cases count, which may have inputs that suit the size better. */
function hasOwnCase(spec: OpSpec, name: string, from: number, to: number): boolean {
  return spec.cases.some((row) => row.level === undefined && Number(row[name]) > from && Number(row[name]) <= to);
}

function singleRows(spec: OpSpec, name: string, largest: number | undefined): Row[] {
  const rows = COUNT_LIMITS.flatMap(({ limit, size }, index) =>
    hasOwnCase(spec, name, limit, COUNT_LIMITS[index + 1]?.limit ?? Infinity)
      ? []
      : rowAt(spec, `${name} past ${formatCount(limit)}`, { [name]: size }),
  );
  // The last limit is past the one before, which is then only for kernels that cannot go so far.
  const goesFurther = (row: Row): boolean => row.level === undefined && Number(row[name]) > COUNT_LIMITS[4].limit;
  const isSpare = (row: Row): boolean =>
    Math.abs(Number(row[name]) - COUNT_LIMITS[3].size) < 256 && [...rows, ...spec.cases].some(goesFurther);
  return [
    ...rows.map((row) => (isSpare(row) ? { ...row, level: 'spare' } : row) as Row),
    ...(largest === undefined ? [] : rowAt(spec, `${name} as in the largest real model`, { [name]: largest })),
  ];
}

function listLimitRows(spec: OpSpec): Row[] {
  const sizes = sizesOf(spec);
  const names = sizes.map(([name]) => name);
  const pairs = names.flatMap((first, index) => names.slice(index + 1).map((second) => [first, second]));
  const together = (why: string, group: readonly string[], ladder: readonly number[]): Row[] =>
    largestOf(
      ladder.flatMap((size) => rowAt(spec, why, Object.fromEntries(group.map((name, at) => [name, size + 2 * at])))),
    );
  return [
    ...sizes.flatMap(([name, { largest }]) => singleRows(spec, name, largest)),
    ...pairs.flatMap((pair) => together(`${pair.join(' and ')} both past two tiles`, pair, PAIR_SIZES)),
    ...(names.length > 2 ? together('every size past a tile', names, TOGETHER_SIZES) : []),
  ];
}

const known = new WeakMap<OpSpec, readonly Row[]>();

export function limitRows(spec: OpSpec): readonly Row[] {
  return spec.crossesLimits === false ? [] : cached(known, spec, () => listLimitRows(spec));
}
