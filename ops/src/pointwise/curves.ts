/** The activation functions. Each is x times a share that rises from 0 to 1. */
import type { Arithmetic } from '@opdiff/harness/spec';
import {
  narrowedRadius,
  operandRadius,
  productRadius,
  sigmoid,
  sigmoidRadius,
  silu,
  siluRadius,
  U,
} from '@opdiff/harness/spec';

interface Curve {
  value(x: number): number;
  radius(x: number, arithmetic: Arithmetic): number;
}

/** Φ(x) = ½ + density(x)·(x + x³/3 + x⁵/(3·5) + …), whose terms all have one sign. Past ±9 it is 0 or 1 in f64. */
function normalShare(x: number): number {
  if (Math.abs(x) > 9) return x > 0 ? 1 : 0;
  let total = 0;
  for (let term = x, odd = 3; Math.abs(term) > Number.EPSILON * Math.abs(total); odd += 2) {
    total += term;
    term *= (x * x) / odd;
  }
  return 0.5 + (total * Math.exp((-x * x) / 2)) / Math.sqrt(2 * Math.PI);
}

/** ½·(1 + tanh z) is σ(2z). This is 2z. */
export function geluArgument(x: number): number {
  return 2 * Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3);
}

/**
 * No shading language has erf, so kernels use Abramowitz and Stegun's 7.1.26. Its own error is 1.5e-7 (2.5u), and in
 * f32 its quotient (6u, which the polynomial amplifies by 3.4), exponential and five steps bring that to 32u. Φ has half.
 */
const NORMAL_SHARE_RADIUS = 16 * U;

/** The steepest slope of Φ, at 0. */
const NORMAL_PEAK = 1 / Math.sqrt(2 * Math.PI);

function timesShareRadius(x: number, share: number, shareRadius: number, arithmetic: Arithmetic): number {
  // A declared format may round the tanh or erf, which is near 1 in size even where the share is tiny.
  return (
    productRadius(x, operandRadius(x, arithmetic), share, shareRadius + narrowedRadius(1, arithmetic)) +
    narrowedRadius(x * share, arithmetic)
  );
}

export const CURVES = {
  gelu_tanh: {
    value: (x) => x * sigmoid(geluArgument(x)),
    radius: (x, arithmetic) => {
      const argument = geluArgument(x);
      // The cubic has two rounded constants and five rounded steps.
      const moved = geluArgument(Math.abs(x) + operandRadius(x, arithmetic)) - Math.abs(argument);
      const shareRadius = sigmoidRadius(argument, moved + 7 * U * Math.abs(argument), arithmetic);
      return timesShareRadius(x, sigmoid(argument), shareRadius, arithmetic);
    },
  },
  gelu_erf: {
    value: (x) => x * normalShare(x),
    radius: (x, arithmetic) => {
      const moved = Math.min(NORMAL_PEAK * operandRadius(x, arithmetic), operandRadius(1, arithmetic));
      return timesShareRadius(x, normalShare(x), NORMAL_SHARE_RADIUS + moved, arithmetic);
    },
  },
  silu: { value: silu, radius: siluRadius },
} satisfies Record<string, Curve>;
