import { formatValue, judgeValues, rejectsZeros } from '@opdiff/harness/compare';
import { type Estimate, MAX_F32_ERROR, radiusOf } from '@opdiff/harness/program/estimate';
import { type TensorVerdict, TOO_WIDE } from '@opdiff/harness/program/judge';
import { relativeError } from '@opdiff/harness/program/span';
import type { Subject } from './subject.ts';

/** Each of two honest f32 results lies within the tolerance of the true one. */
const F32_AGREEMENT = 2 * MAX_F32_ERROR;

/** A tensor, as one way to compute it gave it. */
export interface ComputedTensor {
  readonly values: Float32Array;
  /** What the reference expects of it, if it knows that tensor. */
  estimate(): Promise<Estimate | undefined>;
}

function withinRadii(
  name: string,
  got: Float64Array,
  value: Float64Array,
  estimates: readonly Estimate[],
): TensorVerdict {
  const [first, second] = estimates.map(radiusOf);
  const expected = { value, radius: first.map((radius, index) => radius + second[index]) };
  const { ratio, worst } = judgeValues('f32', got, expected);
  if (ratio > 1) {
    const values = `${formatValue(got[worst], 6)} against ${formatValue(value[worst], 6)}`;
    const reason = `${name}[${worst}] is ${values}, allowed ±${formatValue(expected.radius[worst], 2)}`;
    return { status: 'fail', ratio, reason };
  }
  return rejectsZeros('f32', expected) === false ? { status: 'skip', reason: TOO_WIDE } : { status: 'pass', ratio };
}

/**
 * Whether two ways to compute one tensor agree. Most do as closely as f32 demands. Only for the others does the
 * reference run, to see whether low precision or a near-tie between experts accounts for the difference.
 */
export async function judgeAgreement(
  name: string,
  a: ComputedTensor,
  b: ComputedTensor,
  { precision = 'f32' }: Subject,
): Promise<TensorVerdict> {
  if (a.values.length !== b.values.length) {
    return { status: 'fail', reason: `${name} has ${a.values.length} elements against ${b.values.length}` };
  }
  const [got, value] = [Float64Array.from(a.values), Float64Array.from(b.values)];
  const error = relativeError(got, value);
  const ratio = error / F32_AGREEMENT;
  if (ratio <= 1) return { status: 'pass', ratio };
  const estimates = [await a.estimate(), await b.estimate()].filter((estimate) => estimate !== undefined);
  if (estimates.some(({ runs }) => runs)) return withinRadii(name, got, value, estimates);
  const difference = `the relative L2 difference of ${name} is ${formatValue(error, 2)}`;
  if (precision === 'f32') return { status: 'fail', ratio, reason: `${difference}, allowed ${F32_AGREEMENT}` };
  return {
    status: 'skip',
    reason: `${difference}. In ${precision} only the logits of a named checkpoint have a bound`,
  };
}
