/** What a kernel's errors look like as a whole. Rounding to nearest has no bias, and truncation has one toward zero. */
import { radiusIn } from '../compare.ts';
import type { ExpectedOutputs } from '../fault.ts';
import { roundTo, ulp } from '../float.ts';
import { VALUES_ONLY } from '../precision.ts';
import { mapValues, valuesOf } from '../tensor.ts';
import type { Sample } from './match.ts';

/** Of the mean error to its root mean square. Truncation gives 0.6 to 0.95. */
const MAX_BIAS = 0.4;
/** Truncation errs by anything up to an ulp, so its errors scatter. Those of a wrong factor do not. */
const MIN_SCATTER = 0.08;
/** In deviations of a correlation that arises by chance. */
const CLEAR = 4;

export const mean = (values: readonly number[]): number => values.reduce((a, b) => a + b, 0) / values.length;
export const median = (values: readonly number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Each element's `got − expected`, in radii. */
function errorsOf(
  { drawn, outputs, arithmetic }: Sample,
  instead?: ExpectedOutputs,
): { errors: number[]; sizes: number[] } {
  const expected = drawn.expectedFor(outputs, arithmetic);
  const [errors, sizes]: number[][] = [[], []];
  for (const [name, output] of Object.entries(outputs)) {
    const { value, radius } = expected[name];
    const got = instead?.[name].value ?? valuesOf(output);
    for (let i = 0; i < value.length; i++) {
      const unit = radiusIn(output.dtype, value[i], radius?.[i] ?? 0) + 2 ** -24 * Math.abs(value[i]);
      const isUsable = unit > 0 && Number.isFinite(unit + got[i]);
      errors.push(isUsable ? (got[i] - value[i]) / unit : 0);
      sizes.push(isUsable ? value[i] / unit : 0);
    }
  }
  return { errors, sizes };
}

function cosine(a: readonly number[], b: readonly number[]): number {
  const dot = (x: readonly number[], y: readonly number[]): number => x.reduce((sum, each, i) => sum + each * y[i], 0);
  return dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b)) || 0;
}

/** A case counts once, however large: the elements of a row may share one rounding. */
export function biasOf(samples: readonly Sample[]): 'none' | 'toward zero' | 'other' {
  const all = samples.map((sample) => errorsOf(sample)).filter(({ errors }) => errors.length > 1);
  if (all.length === 0) return 'other';
  const outward = mean(all.map(({ errors, sizes }) => cosine(errors, sizes.map(Math.sign))));
  const upward = mean(
    all.map(({ errors, sizes }) =>
      cosine(
        errors,
        sizes.map((size) => Number(size !== 0)),
      ),
    ),
  );
  if (outward > -MAX_BIAS) return outward < MAX_BIAS && Math.abs(upward) < MAX_BIAS ? 'none' : 'other';
  const scatter = median(all.map(({ errors, sizes }) => 1 - cosine(errors, sizes) ** 2));
  return scatter > MIN_SCATTER ? 'toward zero' : 'other';
}

/** Truncation less its mean, which any other truncation would share. */
function truncatedEvenly(format: 'f16' | 'bf16', value: number): number {
  const step = ulp(format, value);
  return roundTo(format, value) === value ? value : (Math.trunc(value / step) + Math.sign(value) / 2) * step;
}

/** Whether the errors follow what rounding these inputs does to the result. Undefined if the samples cannot tell. */
export function followsRounding(
  samples: readonly Sample[],
  isInput: (name: string) => boolean,
  format: 'f16' | 'bf16',
  truncates: boolean,
): boolean | undefined {
  const round = truncates ? truncatedEvenly : roundTo;
  const found = samples.flatMap((sample) => {
    const { spec, inputs, params } = sample.drawn;
    const rounded = Object.entries(inputs)
      .filter(([name, { dtype }]) => isInput(name) && dtype !== 'i32' && dtype !== format)
      .map(([name, input]) => [name, mapValues(input, (value) => round(format, value))]);
    if (rounded.length === 0) return [];
    const moved = errorsOf(sample, spec.reference({ ...inputs, ...Object.fromEntries(rounded) }, params, VALUES_ONLY));
    // A few elements may carry all of the change.
    const squares = moved.errors.map((error) => error ** 2);
    const count =
      cosine(
        squares,
        squares.map(() => 1),
      ) **
        2 *
      squares.length;
    if (squares.every((square) => square < 1 / 16)) return [];
    return [{ count: Math.min(count, 32), cosine: cosine(errorsOf(sample).errors, moved.errors) }];
  });
  const count = found.reduce((total, each) => total + each.count, 0);
  const deviations = found.reduce((total, each) => total + each.count * each.cosine, 0) / Math.sqrt(count);
  if (deviations > CLEAR) return true;
  return count > 4 * CLEAR ** 2 && deviations < CLEAR / 2 ? false : undefined;
}
