/** A square matrix made doubly stochastic, with a radius for each element. */
import type { Arithmetic, Bounded } from '@opdiff/harness/spec';
import {
  accumulatorError,
  bounded,
  expError,
  exponentRadius,
  flushRadius,
  operandRounding,
  QUOTIENT_ERROR,
  TINY,
  U,
} from '@opdiff/harness/spec';

/** Divides each line along `axis` by its sum plus `eps`, and then adds `offset` to each element. */
export interface Normalization {
  readonly axis: 'rows' | 'columns';
  readonly eps: number;
  readonly offset: number;
}

/** A softmax of each row, plus eps; columns; then rows and columns for each further iteration. */
export function sinkhornSteps(iterations: number, eps: number): Normalization[] {
  return Array.from({ length: 2 * iterations }, (_, step) =>
    step === 0 ? { axis: 'rows', eps: 0, offset: eps } : { axis: step % 2 === 0 ? 'rows' : 'columns', eps, offset: 0 },
  );
}

/** The index of element `i` of line `line` is `line · across + i · along`. */
function stridesOf(axis: Normalization['axis'], n: number): { across: number; along: number } {
  return axis === 'rows' ? { across: n, along: 1 } : { across: 1, along: n };
}

function quotients(matrix: Float64Array, n: number, { axis, eps }: Normalization): Float64Array {
  const { across, along } = stridesOf(axis, n);
  const result = new Float64Array(n * n);
  for (let line = 0; line < n; line++) {
    let total = eps;
    for (let i = 0; i < n; i++) total += matrix[line * across + i * along];
    for (let i = 0; i < n; i++) result[line * across + i * along] = matrix[line * across + i * along] / total;
  }
  return result;
}

/**
 * The relative radius of one result. Intervals would double at each step, although the steps damp each other's errors.
 * So this walks backwards with the result's sensitivity to the logarithm of every element, and adds up each rounding
 * times the sensitivity to it: the worst case, to first order.
 */
function relativeRadius(
  target: number,
  steps: readonly Normalization[],
  history: readonly Float64Array[],
  startErrors: Float64Array,
  arithmetic: Arithmetic,
): number {
  const n = Math.sqrt(startErrors.length);
  // The division, an ulp for adding the offset, and the declared format. In f16, eps itself is subnormal.
  const { relative, floor, flushBelow } = operandRounding(arithmetic);
  const elementError = QUOTIENT_ERROR + 2 * U + relative;
  // n additions, of an ulp at most, to a sum of positive terms.
  const totalError = 2 * n * accumulatorError(arithmetic);
  const sensitivity = new Float64Array(n * n);
  sensitivity[target] = 1;
  let radius = 0;
  for (let step = steps.length - 1; step >= 0; step--) {
    const { axis, offset } = steps[step];
    const { across, along } = stridesOf(axis, n);
    const shares = history[step];
    for (let line = 0; line < n; line++) {
      let toTotal = 0;
      for (let i = 0, at = line * across; i < n; i++, at += along) {
        radius +=
          Math.abs(sensitivity[at]) *
          (elementError + (TINY + floor + flushRadius(shares[at], flushBelow)) / (shares[at] + offset));
        sensitivity[at] *= shares[at] / (shares[at] + offset);
        toTotal += sensitivity[at];
      }
      radius += Math.abs(toTotal) * totalError;
      for (let i = 0, at = line * across; i < n; i++, at += along) sensitivity[at] -= shares[at] * toTotal;
    }
  }
  return startErrors.reduce((sum, start, at) => sum + Math.abs(sensitivity[at]) * start, radius);
}

/** Exponentiates n × n logits and takes them through the steps. */
export function sinkhorn(logits: Bounded, steps: readonly Normalization[], arithmetic: Arithmetic): Bounded {
  const n = Math.sqrt(logits.value.length);
  const { across, along } = stridesOf(steps[0].axis, n);
  const startErrors = new Float64Array(n * n);
  let matrix: Float64Array = new Float64Array(n * n);
  for (let line = 0; line < n; line++) {
    const members = Array.from({ length: n }, (_, i) => line * across + i * along);
    const top = Math.max(...members.map((at) => logits.value[at]));
    for (const at of members) {
      const exponent = logits.value[at] - top;
      matrix[at] = Math.exp(exponent);
      startErrors[at] = expError(exponent, exponentRadius(exponent, logits.radius[at], arithmetic));
    }
  }
  const history = steps.map((step) => {
    const shares = quotients(matrix, n, step);
    matrix = shares.map((share) => share + step.offset);
    return shares;
  });
  if (arithmetic.valuesOnly) return { ...bounded(n * n), value: matrix };
  const radius = matrix.map(
    (value, at) => value * Math.expm1(relativeRadius(at, steps, history, startErrors, arithmetic)),
  );
  return { value: matrix, radius };
}
