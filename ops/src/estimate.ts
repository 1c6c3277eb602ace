/** Single numbers that carry their radius, for ops whose formula is a short chain of scalar steps. */
import type { Arithmetic } from '@opdiff/harness/spec';
import {
  expError,
  operandRadius,
  productRadius,
  sigmoid as sigmoidOf,
  sigmoidRadius,
  TINY,
  U,
} from '@opdiff/harness/spec';

/** `exp` overflows f32 past ln(2¹²⁸). */
export const EXP_LIMIT = 128 * Math.LN2;

export interface Estimate {
  readonly value: number;
  readonly radius: number;
}

/** An input, which a kernel may round to the format that it declares. */
export function operand(value: number, arithmetic: Arithmetic): Estimate {
  return { value, radius: operandRadius(value, arithmetic) };
}

/** The sum may be truncated, so it is off by up to an ulp. */
export function add(a: Estimate, b: Estimate): Estimate {
  const value = a.value + b.value;
  return { value, radius: a.radius + b.radius + 2 * U * Math.abs(value) + TINY };
}

export function multiply(a: Estimate, b: Estimate): Estimate {
  return { value: a.value * b.value, radius: productRadius(a.value, a.radius, b.value, b.radius) };
}

export function exp(x: Estimate): Estimate {
  const value = Math.exp(x.value);
  return { value, radius: value * expError(x.value, x.radius) + TINY };
}

export function sigmoid(x: Estimate, arithmetic: Arithmetic): Estimate {
  return { value: sigmoidOf(x.value), radius: sigmoidRadius(x.value, x.radius, arithmetic) };
}

export function softplusOf(x: number): number {
  return Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)));
}

/**
 * GPUs have no log1p, so this allows for ln(1 + eˣ). The error of exp moves x. The sum is off by an ulp, which the
 * logarithm makes absolute (2u). WGSL's `log` is off by 2⁻²¹ (8u) near 1 and by 3 ulp elsewhere, and its result may be
 * added to max(x, 0): 8u in all.
 */
export function softplus(x: Estimate): Estimate {
  const value = softplusOf(x.value);
  const moved = softplusOf(x.value + x.radius + expError(x.value)) - value;
  return { value, radius: moved + 10 * U + 8 * U * value };
}
