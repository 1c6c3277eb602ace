/** The elementwise steps: each one's value, and its radius from those of its arguments. */
import {
  accumulatorError,
  angleRadius,
  expError,
  exponentRadius,
  inverseRootError,
  narrowedRadius,
  productRadius,
  quotientRadius,
  ROOT_ERROR,
  sigmoid,
  sigmoidRadius,
  softplus,
  softplusRadius,
  trigRadius,
} from '../bounds/functions.ts';
import { roundersOf, TINY, U } from '../bounds/units.ts';
import { nearestEven } from '../byte-floats.ts';
import { FORMATS } from '../dtype.ts';
import { roundTo, ulp } from '../float.ts';
import { type Arithmetic, usesF16 } from '../precision.ts';

export interface ElementFunction {
  /** Default: a float. */
  readonly gives?: 'like its arguments' | 'a condition';
  /** No rounding of the result is to be added: there is none, or `radius` has it. */
  readonly isFinal?: boolean;
  /** How often a declared format may round on the way, where a kernel may go through a reciprocal. Default: once. */
  readonly roundings?: number;
  value(a: number, b: number): number;
  /** Of the value `y`, short of holding it in a declared format. */
  radius(y: number, a: number, aRadius: number, b: number, bRadius: number, arithmetic: Arithmetic): number;
}

/** Φ(x) = ½ + density(x)·(x + x³/3 + x⁵/(3·5) + …), whose terms all have one sign. Past ±9 it is 0 or 1 in f64. */
function normalShare(x: number): number {
  if (Math.abs(x) > 9) return x > 0 ? 1 : 0;
  let total = 0;
  for (let term = x, odd = 3; Math.abs(term) > Number.EPSILON * Math.abs(total); odd += 2) {
    total += term;
    term *= (x * x) / odd;
  }
  return 0.5 + total * normalDensity(x);
}

function normalDensity(x: number): number {
  return Math.exp((-x * x) / 2) / Math.sqrt(2 * Math.PI);
}

/**
 * No shading language has erf, so kernels use Abramowitz and Stegun's 7.1.26. Its own error is 1.5e-7 (2.5u), and in
 * f32 its quotient (6u, which the polynomial amplifies by 3.4), exponential and five steps bring that to 32u. Φ has half.
 */
function normalShareRadius(x: number, xRadius: number): number {
  return 16 * U + (xRadius && xRadius * normalDensity(Math.max(Math.abs(x) - xRadius, 0)));
}

/** ½·(1 + tanh z) is σ(2z). This is 2z. */
export function geluArgument(x: number): number {
  return 2 * Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3);
}

/** A polynomial for the tail of erf may be evaluated in f16: its square, exponential, quotient and five steps round. */
const TAIL_ERROR = 32 * FORMATS.f16.roundoff;

/**
 * What a declared format does to Φ(x) = ½·(1 + erf(x/√2)). It may round the erf, which is near 1 in size even for a tiny
 * share. Where the share is small and x is exact, each way to round is tried, or tanh's GELU would pass for this one.
 */
function narrowedShareRadius(x: number, xRadius: number, arithmetic: Arithmetic): number {
  const anyhow = narrowedRadius(1, arithmetic);
  const share = normalShare(x);
  if (anyhow === 0 || share > 1 / 32 || xRadius > 0) return anyhow;
  const ways = roundersOf(arithmetic);
  const tailError = usesF16(arithmetic) ? TAIL_ERROR : 32 * U;
  const args = ways.flatMap((round) => [x * Math.SQRT1_2, x * round(Math.SQRT1_2), x / round(Math.SQRT2)].map(round));
  const tails = [...new Set(args)].flatMap((z) =>
    [-1, 1].map((sign) => normalShare(Math.SQRT2 * z) * (1 + sign * tailError)),
  );
  // The erf is rounded, or else the share itself.
  const shares = tails.flatMap((tail) => ways.flatMap((round) => [(1 + round(2 * tail - 1)) / 2, round(tail)]));
  return Math.min(anyhow, Math.max(...shares.map((each) => Math.abs(each - share))));
}

/** Either neighbour is two roundings to nearest away. Both arguments and the sum may be flushed. */
function addRadius(y: number, _a: number, aRadius: number, _b: number, bRadius: number): number {
  return (aRadius + bRadius) * (1 + 2 * U) + 2 * U * Math.abs(y) + 3 * TINY;
}

/** For a function that never falls as an argument rises, and that never rounds. */
function monotone(value: ElementFunction['value']): ElementFunction {
  return {
    gives: 'like its arguments',
    isFinal: true,
    value,
    radius: (y, a, aRadius, b, bRadius) =>
      Math.max(value(a + aRadius, b + bRadius) - y, y - value(a - aRadius, b - bRadius)),
  };
}

/** PyTorch's cast does not saturate: from halfway past the largest number on, it promises nothing. */
function toFp8(format: 'fp8_e4m3' | 'fp8_e5m2'): ElementFunction {
  const { largest } = FORMATS[format];
  const limit = largest + ulp(format, largest) / 2;
  return { ...monotone((x) => (Math.abs(x) < limit ? roundTo(format, x) : Number.NaN)), gives: undefined };
}

/** 1 where the kernel may decide the other way. */
function comparison(holds: (a: number, b: number) => boolean): ElementFunction {
  return {
    gives: 'a condition',
    isFinal: true,
    value: (a, b) => Number(holds(a, b)),
    radius: (_, a, aRadius, b, bRadius) => Number(aRadius + bRadius > 0 && Math.abs(a - b) <= aRadius + bRadius),
  };
}

/** Arithmetic on indices, which is exact. Of floats it jumps, and promises nothing. */
function onIndices(value: ElementFunction['value']): ElementFunction {
  return { gives: 'like its arguments', value, radius: () => Infinity };
}

function ofAngle(value: (angle: number) => number): ElementFunction {
  return {
    value,
    radius: (y, angle, carried, _b, _bRadius, arithmetic) => {
      const turn = carried + angleRadius(angle, arithmetic);
      // To second order, with the slope √(1 − y²).
      return Math.min(2, turn * (Math.sqrt(1 - y * y) + turn / 2)) + trigRadius(arithmetic);
    },
  };
}

/** For known faults. Where the argument's radius reaches a tie, either neighbour may come out. */
function roundedTo(format: 'f16' | 'bf16'): ElementFunction {
  return {
    isFinal: true,
    value: (x) => roundTo(format, x),
    radius: (_, x, radius) =>
      roundTo(format, x - radius) === roundTo(format, x + radius) ? 0 : radius + ulp(format, x),
  };
}

const TABLE = {
  add: { gives: 'like its arguments', value: (a, b) => a + b, radius: addRadius },
  sub: { gives: 'like its arguments', value: (a, b) => a - b, radius: addRadius },
  mul: {
    gives: 'like its arguments',
    value: (a, b) => a * b,
    radius: (_, a, aRadius, b, bRadius) => productRadius(a, aRadius, b, bRadius),
  },
  div: {
    roundings: 2,
    value: (a, b) => a / b,
    radius: (_, a, aRadius, b, bRadius) => quotientRadius(a, aRadius, b, bRadius),
  },
  square: { value: (x) => x * x, radius: (_, x, radius) => productRadius(x, radius, x, radius) },
  neg: { gives: 'like its arguments', isFinal: true, value: (x) => -x, radius: (_, _x, radius) => radius },
  abs: { gives: 'like its arguments', isFinal: true, value: Math.abs, radius: (_, _x, radius) => radius },
  maximum: monotone(Math.max),
  minimum: monotone(Math.min),
  eq: comparison((a, b) => a === b),
  lt: comparison((a, b) => a < b),
  le: comparison((a, b) => a <= b),
  /** No rounding makes a NaN of a number whose radius is finite. */
  isNan: { gives: 'a condition', isFinal: true, value: (x) => Number(Number.isNaN(x)), radius: () => 0 },
  floorDivide: onIndices((a, b) => Math.floor(a / b)),
  remainder: onIndices((a, b) => a - b * Math.floor(a / b)),
  sqrt: {
    value: Math.sqrt,
    radius: (y, x, radius) =>
      Math.max(Math.sqrt(x + radius) - y, y - Math.sqrt(Math.max(x - radius, 0))) + y * ROOT_ERROR,
  },
  rsqrt: { roundings: 2, value: (x) => 1 / Math.sqrt(x), radius: (y, x, radius) => y * inverseRootError(x, radius) },
  exp: {
    value: Math.exp,
    // For exp2, a kernel with a narrow accumulator may hold x·log₂e in it.
    radius: (y, x, radius, _b, _bRadius, arithmetic) => {
      const ofSums = arithmetic.accumulate === 'f32' ? 0 : accumulatorError(arithmetic) * Math.abs(x);
      const moved = exponentRadius(x, radius, arithmetic) + ofSums;
      return (y === 0 ? Math.exp(x + moved) : y * expError(x, moved)) + TINY;
    },
  },
  // WGSL's is off by 2⁻²¹ = 8u near 1 and by 3 ulp elsewhere, and a kernel may multiply log2 by ln 2.
  log: { value: Math.log, radius: (y, x, radius) => -Math.log1p(-Math.min(radius / x, 1)) + 8 * U * (1 + Math.abs(y)) },
  sin: ofAngle(Math.sin),
  cos: ofAngle(Math.cos),
  sigmoid: {
    isFinal: true,
    value: sigmoid,
    radius: (_, x, radius, _b, _bRadius, arithmetic) => sigmoidRadius(x, radius, arithmetic),
  },
  // As 2σ(2x) − 1, which cancels near zero: only a narrow accumulator excuses narrow steps inside it.
  tanh: {
    value: Math.tanh,
    radius: (_, x, radius, _b, _bRadius, arithmetic) =>
      2 * sigmoidRadius(2 * x, 2 * exponentRadius(x, radius, arithmetic), { ...arithmetic, operands: 'f32' }) + 2 * U,
  },
  erf: {
    value: (x) => 2 * normalShare(Math.SQRT2 * x) - 1,
    radius: (_, x, radius) => 2 * normalShareRadius(Math.SQRT2 * x, Math.SQRT2 * radius),
  },
  softplus: {
    value: softplus,
    radius: (_, x, radius, _b, _bRadius, arithmetic) => softplusRadius(x, exponentRadius(x, radius, arithmetic)),
  },
  silu: {
    value: (x) => x * sigmoid(x),
    radius: (_, x, radius, _b, _bRadius, arithmetic) =>
      productRadius(x, radius, sigmoid(x), sigmoidRadius(x, radius, arithmetic)),
  },
  gelu: {
    value: (x) => x * normalShare(x),
    radius: (y, x, radius, _b, _bRadius, arithmetic) =>
      productRadius(
        x,
        radius,
        x === 0 ? 0.5 : y / x,
        normalShareRadius(x, radius) + narrowedShareRadius(x, radius, arithmetic),
      ),
  },
  geluTanh: {
    value: (x) => x * sigmoid(geluArgument(x)),
    radius: (_, x, radius, _b, _bRadius, arithmetic) => {
      const argument = geluArgument(x);
      // The cubic has two rounded constants and five rounded steps.
      const moved = geluArgument(Math.abs(x) + radius) - Math.abs(argument) * (1 - 7 * U);
      // A declared format may round the tanh, which is near 1 in size even for a tiny share.
      const held = narrowedRadius(1, arithmetic);
      return productRadius(x, radius, sigmoid(argument), sigmoidRadius(argument, moved, arithmetic) + held);
    },
  },
  /** The first argument, of which a kernel may compute its own copy to within the second. */
  within: { isFinal: true, value: (x) => x, radius: (_, _x, radius, allowed) => radius + allowed },
  /** Its own rounding is that of any step, to the type that it is held in. */
  cast: { value: (x) => x, radius: (_, _x, radius) => radius },
  floor: monotone(Math.floor),
  round: monotone(nearestEven),
  toE4m3: toFp8('fp8_e4m3'),
  toE5m2: toFp8('fp8_e5m2'),
  toF16: roundedTo('f16'),
  toBf16: roundedTo('bf16'),
} satisfies Record<string, ElementFunction>;

export type FunctionName = keyof typeof TABLE;
export const FUNCTIONS: Readonly<Record<FunctionName, ElementFunction>> = TABLE;
