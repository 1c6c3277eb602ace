/** One row, or a probe whose rows are alike, is off by a factor whatever the bug. So all failures must share it. */
import { isNarrow } from '../dtype.ts';
import { judge } from '../trial/judge.ts';
import { dot, errorsOf, mean, median } from './error-shape.ts';
import type { Sample } from './match.ts';

/** Fewer elements fit any factor too easily. */
const MIN_ELEMENTS = 4;
/** Of the errors' square, what the factor may leave in a typical case. The scatter of a truncation leaves more. */
const MAX_LEFT = 0.1;
/** In a narrow kernel, rounding is a good part of the error in some cases. */
const MAX_LEFT_IF_NOISY = 0.4;
const MIN_SHARE_ALIKE = 0.8;
const MAX_DECIMALS = { f32: 6, narrow: 3 };

/** `y is off by a constant factor of 1.02`, if that explains these failures. */
export function describeFactor(failures: readonly Sample[]): string | undefined {
  const [{ drawn, outputs, arithmetic }] = failures;
  const { operand } = judge(outputs, drawn.expectedFor(outputs, arithmetic));
  if (outputs[operand].dtype === 'i32') return undefined;
  const cases = failures.map((sample) => errorsOf(sample, { only: operand }));
  if (cases.flatMap(({ errors }) => errors.filter((error) => error !== 0)).length < MIN_ELEMENTS) return undefined;

  const off = median(cases.map(({ errors, sizes }) => dot(errors, sizes) / dot(sizes, sizes) || 0));
  const shares = cases.map(({ errors, sizes }) => {
    const left = errors.map((error, i) => error - off * sizes[i]);
    return dot(errors, errors) > 0 ? dot(left, left) / dot(errors, errors) : 1;
  });
  const alike = shares.filter((share) => share <= MAX_LEFT_IF_NOISY);
  if (median(shares) > MAX_LEFT || alike.length < MIN_SHARE_ALIKE * shares.length) return undefined;

  // Only the digits that stand out of the rounding.
  const noise = Math.abs(off) * Math.sqrt(mean(alike));
  const decimals = Math.max(
    0,
    Math.min(isNarrow(outputs[operand].dtype) ? MAX_DECIMALS.narrow : MAX_DECIMALS.f32, Math.ceil(-Math.log10(noise))),
  );
  const factor = Number((1 + off).toFixed(decimals));
  return factor === 0 || factor === 1 ? undefined : `${operand} is off by a constant factor of ${factor}`;
}
