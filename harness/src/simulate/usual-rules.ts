import { isNarrow } from '../dtype.ts';
import { ulp } from '../float.ts';
import { type Tensor, valuesOf } from '../tensor.ts';
import type { Judgement } from '../trial/judge.ts';

/** A hand-set tolerance, as test suites use them, to score ours against. */
export interface UsualRule {
  readonly name: string;
  rejects(errors: Float64Array, values: Float64Array): boolean;
}

function allclose(relative: number, absolute: number): UsualRule {
  return {
    name: `allclose, rtol ${relative.toExponential()}, atol ${absolute.toExponential()}`,
    rejects: (errors, values) => errors.some((error, index) => error > absolute + relative * Math.abs(values[index])),
  };
}

function sumOfSquares(values: Float64Array): number {
  return values.reduce((sum, value) => (Number.isNaN(value) ? sum : sum + value * value), 0);
}

export const USUAL_RULES: readonly UsualRule[] = [
  allclose(1.3e-6, 1e-5),
  allclose(1e-2, 1e-2),
  { name: 'NMSE ≤ 5e-4', rejects: (errors, values) => sumOfSquares(errors) > 5e-4 * sumOfSquares(values) },
  { name: 'relative L2 ≤ 1e-4', rejects: (errors, values) => sumOfSquares(errors) > 1e-4 ** 2 * sumOfSquares(values) },
];

/** People loosen a rule for a 16-bit output, so its last rounding is not held against it here. */
function errorsOf(got: Tensor, values: Float64Array): Float64Array {
  const { dtype } = got;
  return valuesOf(got).map((element, index) => {
    const value = values[index];
    if (element === value || Object.is(element, value)) return 0;
    const error = Math.abs(element - value) - (isNarrow(dtype) ? ulp(dtype, value) : 0);
    return Number.isNaN(error) ? Infinity : Math.max(error, 0);
  });
}

/** The rules that would fail these outputs. */
export function rulesRejecting({ outputs, expected }: Judgement): UsualRule[] {
  const compared = Object.entries(outputs).map(([name, got]) => ({
    values: expected[name].value,
    errors: errorsOf(got, expected[name].value),
  }));
  return USUAL_RULES.filter((rule) => compared.some(({ errors, values }) => rule.rejects(errors, values)));
}
