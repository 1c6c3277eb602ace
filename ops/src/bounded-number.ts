/** Single numbers that carry their radius, for ops whose formula is a short chain of scalar steps. */
import type { Arithmetic } from '@opdiff/harness/spec';
import {
  operandRadius,
  productRadius,
  sigmoid as sigmoidOf,
  sigmoidRadius,
  softplus as softplusOf,
  softplusRadius,
  TINY,
  U,
} from '@opdiff/harness/spec';

export interface BoundedNumber {
  readonly value: number;
  readonly radius: number;
}

/** An input, which a kernel may round to the format that it declares. */
export function operand(value: number, arithmetic: Arithmetic): BoundedNumber {
  return { value, radius: operandRadius(value, arithmetic) };
}

/** The sum may be truncated, so it is off by up to an ulp. */
export function add(a: BoundedNumber, b: BoundedNumber): BoundedNumber {
  const value = a.value + b.value;
  return { value, radius: a.radius + b.radius + 2 * U * Math.abs(value) + TINY };
}

export function multiply(a: BoundedNumber, b: BoundedNumber): BoundedNumber {
  return { value: a.value * b.value, radius: productRadius(a.value, a.radius, b.value, b.radius) };
}

export function sigmoid(x: BoundedNumber, arithmetic: Arithmetic): BoundedNumber {
  return { value: sigmoidOf(x.value), radius: sigmoidRadius(x.value, x.radius, arithmetic) };
}

export function softplus(x: BoundedNumber): BoundedNumber {
  return { value: softplusOf(x.value), radius: softplusRadius(x.value, x.radius) };
}
