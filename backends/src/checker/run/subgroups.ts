/** WGSL's subgroup and quad functions, on one component. */
import { COMPONENTWISE, type Kind, POISON, ROUND } from './numbers.ts';

/** What an invocation brings to a subgroup function. */
export interface SubgroupCall {
  /** The calls and the rounds of loops that led to it. Lanes with one path are active together. */
  readonly path: readonly number[];
  readonly name: string;
  readonly kind: Kind;
  readonly values: readonly number[];
  /** The lane, mask or distance of a shuffle. */
  readonly other: number;
}

/** The calls by `subgroup_invocation_id`, in rising order. */
export type ActiveLanes = ReadonlyMap<number, SubgroupCall>;

type Join = (a: number, b: number, kind: Kind) => number;

const JOINS: Readonly<Record<string, Join>> = {
  Add: (a, b) => a + b,
  Mul: (a, b, kind) => (kind === 'i32' || kind === 'u32' ? Math.imul(a, b) : a * b),
  Max: (a, b) => COMPONENTWISE.max(a, b),
  Min: (a, b) => COMPONENTWISE.min(a, b),
  And: (a, b) => a & b,
  Or: (a, b) => a | b,
  Xor: (a, b) => a ^ b,
  All: (a, b) => a & b,
  Any: (a, b) => a | b,
};

/** The lane that each lane reads. */
const SOURCES: Readonly<Record<string, (lane: number, other: number, first: number) => number>> = {
  subgroupBroadcast: (_, other) => other,
  subgroupBroadcastFirst: (_, __, first) => first,
  subgroupShuffle: (_, other) => other,
  subgroupShuffleUp: (lane, other) => lane - other,
  subgroupShuffleDown: (lane, other) => lane + other,
  subgroupShuffleXor: (lane, other) => lane ^ other,
  quadBroadcast: (lane, other) => (lane & ~3) + other,
  quadSwapX: (lane) => lane ^ 1,
  quadSwapY: (lane) => lane ^ 2,
  quadSwapDiagonal: (lane) => lane ^ 3,
};

const REDUCTION = /^subgroup(Inclusive|Exclusive|)(Add|Mul|Max|Min|And|Or|Xor|All|Any)$/;

export function isSubgroupFunction(name: string): boolean {
  return Object.hasOwn(SOURCES, name) || REDUCTION.test(name) || name === 'subgroupElect' || name === 'subgroupBallot';
}

function reduce(name: string, calls: readonly SubgroupCall[]): (readonly number[])[] {
  const [, scan, operation] = REDUCTION.exec(name) as RegExpExecArray;
  const [{ kind, values: first }] = calls;
  const totals = [first];
  for (const { values } of calls.slice(1))
    totals.push(totals[totals.length - 1].map((total, i) => ROUND[kind](JOINS[operation](total, values[i], kind))));
  if (scan === 'Exclusive') return [first.map(() => Number(operation === 'Mul')), ...totals];
  return scan === 'Inclusive' ? totals : totals.map(() => totals[totals.length - 1]);
}

/** The results of the active lanes, in their order. A lane that is not active, or not there, gives poison. */
export function resultsOf(lanes: ActiveLanes): (readonly number[])[] {
  const calls = [...lanes];
  const [[first, { name, kind }]] = calls;
  if (name === 'subgroupElect') return calls.map(([lane]) => [Number(lane === first)]);
  if (name === 'subgroupBallot') {
    const words = new Uint32Array(4);
    for (const [lane, { values }] of calls) words[lane >> 5] |= values[0] << (lane & 31);
    return calls.map(() => [...words]);
  }
  if (!Object.hasOwn(SOURCES, name)) return reduce(name, [...lanes.values()]);
  return calls.map(
    ([lane, { other, values }]) =>
      lanes.get(SOURCES[name](lane, other, first))?.values ?? values.map(() => POISON[kind]),
  );
}
