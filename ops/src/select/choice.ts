/** Choosing the largest of some scores, and which other choices are right too. */
import { FORMATS, operandRounding, type Rounder, type Tensor } from '@opdiff/harness/spec';

export type Ties = 'lowest' | 'highest' | 'any';

/** An empty slot. */
export const NONE = -1;

/** Scores, and how far from each an honest kernel may take it to be. */
export interface Ranking {
  readonly scores: Float64Array;
  radiusAt(index: number): number;
  readonly ties: Ties;
}

/**
 * Of two equal scores, the one with more favour wins. Under `any` the order is scrambled, so that none is relied
 * on.
 */
export function favourOf(index: number, ties: Ties): number {
  if (ties === 'any') return Math.imul(index + 1, 0x9e3779b1);
  return ties === 'highest' ? index : -index;
}

/** The indices of the `count` largest scores, best first, and then empty slots. NaN, from a broken stage, is last. */
export function largest(given: Float64Array, count: number, ties: Ties): number[] {
  const scores = given.map((score) => (Number.isNaN(score) ? -Infinity : score));
  const cut = count < scores.length ? scores.slice().sort()[scores.length - count] : -Infinity;
  const contenders: number[] = [];
  for (let i = 0; i < scores.length; i++) if (scores[i] >= cut) contenders.push(i);
  contenders.sort((a, b) => scores[b] - scores[a] || favourOf(b, ties) - favourOf(a, ties));
  return Array.from({ length: count }, (_, slot) => contenders[slot] ?? NONE);
}

/** A stored score is exact, unless the kernel may flush it to zero or says that it rounds its operands. */
export function storedRanking(scores: Float64Array, source: Tensor, ties: Ties, precision: Rounder): Ranking {
  const { relative, floor, flushBelow } = operandRounding(precision);
  const { smallestNormal } = FORMATS[source.dtype === 'f16' ? 'f16' : 'f32'];
  const overflow = precision.operands === 'f16' ? FORMATS.f16.largest : Infinity;
  const radiusAt = (index: number): number => {
    const size = Math.abs(scores[index]);
    if (size === Infinity) return 0;
    if (size > overflow) return Infinity;
    return relative * size + floor + (size < Math.max(smallestNormal, flushBelow) ? size : 0);
  };
  return { scores, radiusAt, ties };
}

/** Whether nothing left out is surely larger than something chosen, or equal to it and favoured by `ties`. */
function isDefensible(chosen: ReadonlySet<number>, { scores, radiusAt, ties }: Ranking): boolean {
  const favour = (index: number): number => (ties === 'any' ? 0 : favourOf(index, ties));
  const leastFavour = new Map<number, number>();
  let weakest = Infinity;
  for (const index of chosen) {
    weakest = Math.min(weakest, scores[index] + radiusAt(index));
    leastFavour.set(scores[index], Math.min(favour(index), leastFavour.get(scores[index]) ?? Infinity));
  }
  const objects = (score: number, index: number): boolean =>
    score - radiusAt(index) > weakest || favour(index) > (leastFavour.get(score) ?? Infinity);
  return !scores.some((score, index) => !chosen.has(index) && objects(score, index));
}

/** The right choice, with every entry that the kernel got right left in the kernel's slot. */
function inKernelOrder(right: readonly number[], got: readonly number[]): number[] {
  const missing = new Map<number, number>();
  for (const index of right) missing.set(index, (missing.get(index) ?? 0) + 1);
  const kept = got.map((index) => {
    const count = missing.get(index) ?? 0;
    if (count > 0) missing.set(index, count - 1);
    return count > 0;
  });
  const rest = [...missing].flatMap(([index, count]) => new Array<number>(count).fill(index)).values();
  return got.map((index, slot) => (kept[slot] ? index : (rest.next().value ?? NONE)));
}

/** The kernel's own choice if that is right, in whatever order, and otherwise the nearest one that is. */
export function nearestChoice(got: readonly number[], ranking: Ranking): readonly number[] {
  const { scores, ties } = ranking;
  const filled = got.filter((index) => index !== NONE);
  const chosen = new Set(filled);
  const wellFormed =
    filled.length === Math.min(got.length, scores.length) &&
    chosen.size === filled.length &&
    filled.every((index) => index >= 0 && index < scores.length);
  return wellFormed && isDefensible(chosen, ranking) ? got : inKernelOrder(largest(scores, got.length, ties), got);
}
