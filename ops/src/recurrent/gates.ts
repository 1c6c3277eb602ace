import { operandRounding, TINY, U } from '@opdiff/harness/bounds/units';
import type { Precision } from '@opdiff/harness/precision';

export interface Estimate {
  readonly value: number;
  readonly radius: number;
}

export function operand(value: number, precision: Precision): Estimate {
  const { relative, floor } = operandRounding(precision);
  return { value, radius: relative * Math.abs(value) + floor };
}

export function add(a: Estimate, b: Estimate): Estimate {
  const value = a.value + b.value;
  return { value, radius: a.radius + b.radius + 2 * U * Math.abs(value) + TINY };
}

export function multiply(a: Estimate, b: Estimate): Estimate {
  const value = a.value * b.value;
  const carried = a.radius * Math.abs(b.value) + b.radius * (Math.abs(a.value) + a.radius);
  return { value, radius: carried + 2 * U * Math.abs(value) + TINY };
}

export function exp(x: Estimate): Estimate {
  const value = Math.exp(x.value);
  return { value, radius: value * Math.expm1(x.radius + 8 * U * (1 + Math.abs(x.value))) + TINY };
}

export function sigmoid(x: Estimate): Estimate {
  const at = (z: number): number => 1 / (1 + Math.exp(-z));
  const shift = x.radius + 8 * U * (1 + Math.abs(x.value));
  const value = at(x.value);
  const moved = Math.max(at(x.value + shift) - value, value - at(x.value - shift));
  return { value, radius: moved + 8 * U * value + 4 * U };
}

export function softplus(x: Estimate): Estimate {
  const at = (z: number): number => Math.max(z, 0) + Math.log1p(Math.exp(-Math.abs(z)));
  const shift = x.radius + 8 * U * (1 + Math.abs(x.value));
  const value = at(x.value);
  return { value, radius: at(x.value + shift) - value + 8 * U * value + 12 * U };
}
