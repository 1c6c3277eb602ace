/**
 * How far an honest kernel's functions may be from the true ones. An `…Error` is relative and a `…Radius` absolute.
 * The figures are WGSL's allowances, with one ulp counted as 2u.
 */
import { FORMATS } from '../dtype.ts';
import { type Arithmetic, usesF16 } from '../precision.ts';
import { flushRadius, operandRounding, sumsFlushBelow, TINY, truncatesSums, U } from './units.ts';

/** 2.5 ulp, and one more rounding where a kernel multiplies by the reciprocal. */
export const QUOTIENT_ERROR = 6 * U;
/** `inverseSqrt` is off by 2 ulp, and WGSL's `sqrt` is its reciprocal. */
export const ROOT_ERROR = 4 * U + QUOTIENT_ERROR;

/** The exponential is ∞ in f32 above ln 2¹²⁸, and 0 below ln 2⁻¹⁵⁰. */
export const EXP_OVERFLOW = 128 * Math.LN2;
export const EXP_UNDERFLOW = -150 * Math.LN2;

/** What rounding to the declared operand format does to `x`, known to within `xRadius`. Zero at full precision. */
export function operandRadius(x: number, arithmetic: Arithmetic, xRadius = 0): number {
  if (arithmetic.operands === 'f32') return 0;
  const { relative, floor, flushBelow } = operandRounding(arithmetic);
  return relative * Math.abs(x) + floor + flushRadius(x, flushBelow, xRadius);
}

/** One rounding of the declared accumulator. */
export function accumulatorError(arithmetic: Arithmetic): number {
  return (truncatesSums(arithmetic) ? 2 : 1) * FORMATS[arithmetic.accumulate].roundoff;
}

/**
 * What holding a step's result in a declared format, that of operands or of sums, does to it. Zero at full precision.
 * Without `xRadius`, any result may have come out small enough to be flushed.
 */
export function narrowedRadius(x: number, arithmetic: Arithmetic, xRadius = Infinity): number {
  const { accumulate } = arithmetic;
  const asSum =
    accumulate === 'f32' ? 0 : accumulatorError(arithmetic) * (Math.abs(x) + FORMATS[accumulate].smallestNormal);
  const flushed = flushRadius(x, sumsFlushBelow(arithmetic), xRadius);
  return Math.max(operandRadius(x, arithmetic, xRadius), asSum + flushed);
}

/** A kernel that declares an f16 accumulator promises nothing of a sum that large. */
export function overflowsAccumulator(size: number, { accumulate }: Arithmetic): boolean {
  return size > FORMATS[accumulate].largest;
}

/** Of a·b, from those of a and b, with its own rounding and a flushed subnormal. */
export function productRadius(a: number, aRadius: number, b: number, bRadius: number): number {
  if (aRadius === Infinity || bRadius === Infinity) return Infinity;
  return Math.abs(a) * bRadius + Math.abs(b) * aRadius + aRadius * bRadius + 2 * U * Math.abs(a * b) + TINY;
}

/** Of a/b, from those of a and b. Unbounded if b may be zero. */
export function quotientRadius(a: number, aRadius: number, b: number, bRadius: number): number {
  const least = Math.abs(b) - bRadius;
  if (!(least > 0)) return Infinity;
  const size = Math.abs(a / b);
  return (aRadius + size * bRadius) / least + size * QUOTIENT_ERROR + TINY;
}

/** Of 1/√x, whether by `inverseSqrt` or by dividing by `sqrt`. Unbounded if x may be zero. */
export function inverseRootError(x: number, xRadius: number): number {
  return xRadius < x ? Math.sqrt(x / (x - xRadius)) - 1 + ROOT_ERROR + QUOTIENT_ERROR : Infinity;
}

/** 3 + 2·|x| ulp for `exp` itself; the rest is for rounding x, and x·log₂e where a kernel calls `exp2`. */
export function expError(x: number, xRadius = 0): number {
  return Math.expm1(xRadius + 8 * U * (1 + Math.abs(x)));
}

/** The radius of an exponential's argument. For `exp2`, a kernel may hold x·log₂e in the operands' format. */
export function exponentRadius(x: number, xRadius: number, arithmetic: Arithmetic): number {
  return arithmetic.operands === 'f32'
    ? xRadius
    : Math.max(xRadius, operandRounding(arithmetic).relative * Math.abs(x));
}

export function sigmoid(x: number): number {
  return 1 / (1 + Math.exp(-x));
}

/** WGSL lets `tanh` be this far off, and GPUs that have it in hardware use that room. */
const LOOSE_TANH_RADIUS = 1e-5;

/**
 * As 1/(1 + e⁻ˣ), the exponential's error is damped by σ(−x), and the sum and quotient add theirs.
 * As ½ + ½·tanh(x/2) the error is absolute, half that of a quotient near 1 and one rounding, however small σ is.
 * A declared format may hold the exponential, the sum and the quotient. Near σ = 1 the first is damped, the sum loses no
 * more than that exponential, and the quotient no more than its distance from 1, and a half step if it is truncated.
 */
export function sigmoidRadius(x: number, givenRadius: number, arithmetic: Arithmetic): number {
  const value = sigmoid(x);
  const xRadius = exponentRadius(x, givenRadius, arithmetic);
  const moved = xRadius === 0 ? 0 : Math.max(sigmoid(x + xRadius) - value, value - sigmoid(x - xRadius));
  const byExp = value * (8 * U * (1 + Math.abs(x)) * (1 - value) + 2 * U + QUOTIENT_ERROR);
  const byTanh = QUOTIENT_ERROR / 2 + U + (arithmetic.looseTrig ? LOOSE_TANH_RADIUS / 2 : 0);
  const wide = moved + byExp + byTanh;
  const rounding = narrowedRadius(value, arithmetic);
  const nearOne = Math.min(rounding, 2 * (1 - value + wide));
  const truncates = arithmetic.rounding === 'any' || (arithmetic.looseF16 && usesF16(arithmetic));
  return wide + 2 * nearOne + (truncates ? Math.min(rounding, rounding / 2 + nearOne) : nearOne);
}

export function softplus(x: number): number {
  return Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)));
}

/**
 * GPUs have no log1p, so this allows for ln(1 + eˣ). The error of exp moves x. The sum is off by an ulp, which the
 * logarithm makes absolute (2u). WGSL's `log` is off by 2⁻²¹ (8u) near 1 and by 3 ulp elsewhere, and its result may be
 * added to max(x, 0): 8u in all.
 */
export function softplusRadius(x: number, xRadius: number): number {
  const value = softplus(x);
  // An exponential that overflows or vanishes has no digits to lose.
  return softplus(x + xRadius + expError(Math.min(Math.abs(x), -EXP_UNDERFLOW))) - value + 10 * U + 8 * U * value;
}

/**
 * Of an angle made by one product, as `sin` and `cos` see it: the product rounds (u), and reducing it to one turn in
 * f32 takes a rounded 1/2π and a second product (3u). A GPU may truncate both products (2u more).
 */
export function angleRadius(angle: number, { looseTrig }: Arithmetic): number {
  return (looseTrig ? 6 : 4) * U * Math.abs(angle);
}

/** Of `sin` or `cos` at an exact angle: 2 ulp of 1, and on a GPU WGSL's 2⁻¹¹. */
export function trigRadius({ looseTrig }: Arithmetic): number {
  return 4 * U + (looseTrig ? 2 ** -11 : 0);
}
