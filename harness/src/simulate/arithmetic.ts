/** Device arithmetic, simulated: every step rounds, and functions are as far off as WGSL allows. */
import { TINY } from '../bounds/units.ts';
import { ulp } from '../float.ts';

export type Round = (value: number) => number;
export type Summation = (terms: ArrayLike<number>, round?: Round) => number;

export const f32: Round = Math.fround;

export const flushed: Round = (value) => (Math.abs(value) < TINY ? 0 : f32(value));

/** Rounds toward zero. */
export const truncated: Round = (value) => {
  const nearest = f32(value);
  if (Math.abs(nearest) <= Math.abs(value)) return nearest;
  return f32(nearest - Math.sign(value) * ulp('f32', value));
};

/** One rounding for both steps: the product of two f32 is exact in f64. */
export function fma(a: number, b: number, c: number): number {
  return f32(a * b + c);
}

export const inOrder: Summation = (terms, round = f32) => {
  let sum = 0;
  for (let i = 0; i < terms.length; i++) sum = round(sum + terms[i]);
  return sum;
};

export const reversed: Summation = (terms, round) => inOrder(Array.from(terms).reverse(), round);

export const pairwise: Summation = (terms, round = f32) => {
  const sumOf = (start: number, end: number): number => {
    if (end - start <= 1) return end > start ? round(terms[start]) : 0;
    const middle = (start + end) >> 1;
    return round(sumOf(start, middle) + sumOf(middle, end));
  };
  return sumOf(0, terms.length);
};

/** Interleaved partial sums and then a tree, as in a workgroup. */
export function inLanes(lanes: number): Summation {
  return (terms, round = f32) => {
    const partial = new Float64Array(lanes);
    for (let i = 0; i < terms.length; i++) partial[i % lanes] = round(partial[i % lanes] + terms[i]);
    return pairwise(partial, round);
  };
}

/** Off by `ulps` in all, the final rounding included. A negative count errs toward zero. */
function offBy(value: number, ulps: number): number {
  if (value === 0 || !Number.isFinite(f32(value))) return f32(value);
  const beforeRounding = ulps - Math.sign(ulps) / 2;
  return flushed(value + Math.sign(value) * beforeRounding * ulp('f32', value));
}

/** The functions that a kernel calls. */
export interface Functions {
  /** The direction in which they all err, or 0. */
  readonly drift: number;
  exp(x: number): number;
  divide(a: number, b: number): number;
  inverseSqrt(x: number): number;
}

export const CORRECTLY_ROUNDED: Functions = {
  drift: 0,
  exp: (x) => f32(Math.exp(x)),
  divide: (a, b) => f32(a / b),
  inverseSqrt: (x) => f32(1 / Math.sqrt(x)),
};

/** Each function at the limit that WGSL allows, always in one direction. */
export function loose(direction: 1 | -1): Functions {
  return {
    drift: direction,
    exp: (x) => offBy(Math.exp(x), direction * (3 + 2 * Math.abs(x))),
    divide: (a, b) => offBy(a / b, direction * 2.5),
    inverseSqrt: (x) => offBy(1 / Math.sqrt(x), direction * 2),
  };
}
