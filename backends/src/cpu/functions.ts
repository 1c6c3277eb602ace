/** Functions of one f32, small enough that the compiler inlines them and so boxes nothing. */
import { f32 } from './vectors.ts';

export function sigmoid(x: number): number {
  return f32(1 / f32(1 + f32(Math.exp(-x))));
}

export function silu(x: number): number {
  return f32(x * sigmoid(x));
}

export function softplus(x: number): number {
  return f32(Math.max(x, 0) + f32(Math.log1p(f32(Math.exp(-Math.abs(x))))));
}
