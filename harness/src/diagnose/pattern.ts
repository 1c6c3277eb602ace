import { elementRatios, formatValue, judgeValues } from '../compare.ts';
import { isNarrow } from '../dtype.ts';
import { coordinatesOf, valuesOf } from '../tensor.ts';
import type { DrawnCase } from '../trial/draw.ts';
import type { Judgement } from '../trial/judge.ts';
import { type PlacedOperand, unpack } from '../trial/memory.ts';

/** Fewer elements fit any constant factor too easily. */
const MIN_FOR_A_FACTOR = 4;
const MIN_SHARE_ALIKE = 0.75;
/** Of the errors' square, what a constant factor may leave unexplained. A 16-bit radius alone fits too much. */
const MAX_LEFT_BY_A_FACTOR = 0.1;

/** The axes along which only a part is wrong. */
function describePlace({ axes, shape }: PlacedOperand, wrong: readonly number[]): string | undefined {
  const seen = shape.map(() => new Set<number>());
  for (const index of wrong) for (const [axis, at] of coordinatesOf(index, shape).entries()) seen[axis].add(at);
  const parts = seen.flatMap((places, axis) => {
    const sorted = [...places].sort((a, b) => a - b);
    const [first, last] = [sorted[0], sorted[sorted.length - 1]];
    if (sorted.length === shape[axis]) return [];
    if (sorted.length === last - first + 1)
      return [`${axes[axis]} ${first === last ? first : `${first} to ${last}`} of ${shape[axis]}`];
    const step = sorted[1] - first;
    const regular = sorted.length > 2 && sorted.every((at, index) => at === first + index * step);
    return regular ? [`${axes[axis]} ${first} to ${last} in steps of ${step}`] : [];
  });
  return parts.length === 0 ? undefined : `only at ${parts.join(', ')}`;
}

function describeValues(
  operand: PlacedOperand,
  { outputs, expected }: Judgement,
  wrong: readonly number[],
  otherErrors: readonly number[],
): string | undefined {
  const got = valuesOf(outputs[operand.name]);
  const { value, radius } = expected[operand.name];
  const before = valuesOf(unpack(operand, operand.image));
  // An output that starts as NaN has the same bits whether it is left alone or given a NaN from the poison.
  const called = (word: string, is: (value: number) => boolean): string | undefined => {
    const count = wrong.filter((index) => is(got[index])).length;
    return count === 0 ? undefined : count === wrong.length ? word : `partly ${word}`;
  };
  const broken = called('NaN', Number.isNaN) ?? called('infinite', (each) => !Number.isFinite(each));
  if (broken !== undefined) return broken;
  if (wrong.every((index) => Object.is(got[index], before[index]))) return 'never written';
  if (wrong.every((index) => got[index] === 0)) return 'zero';
  if (radius === undefined) return undefined;

  // The wrong elements alone would overstate a factor that is near the radius.
  const finite = [...value.keys()].filter((index) => Number.isFinite(value[index] + got[index]));
  const total = (term: (index: number) => number): number => finite.reduce((sum, index) => sum + term(index), 0);
  const squares = total((index) => value[index] ** 2);
  const factor = total((index) => got[index] * value[index]) / squares;
  // The factor is itself estimated from rounded values.
  const slack = radius.map((element, index) => 2 * element + 2 ** -22 * Math.abs(value[index]));
  const unscaled = got.map((element) => element / factor);
  const errors = total((index) => (got[index] - value[index]) ** 2);
  // One row, or a probe whose rows are alike, is off by a factor whatever the bug.
  const off = Math.abs(factor - 1);
  const alike = otherErrors.filter((error) => error > off / 4 && error < 1.25 * off);
  const isFactor =
    alike.length >= MIN_SHARE_ALIKE * otherErrors.length &&
    wrong.length >= MIN_FOR_A_FACTOR &&
    total((index) => (got[index] - factor * value[index]) ** 2) <= MAX_LEFT_BY_A_FACTOR * errors &&
    judgeValues(operand.dtype, unscaled, { value, radius: slack }).wrong === 0;
  if (!isFactor) return undefined;
  // A 16-bit output gives the factor to a few digits only.
  return `off by a constant factor of ${formatValue(factor, isNarrow(operand.dtype) ? 3 : 6)}`;
}

/** What the wrong elements have in common, for when no known fault reproduces them. `otherErrors` are the relative errors of the finding's cases. */
export function describePattern(
  drawn: DrawnCase,
  judgement: Judgement,
  otherErrors: readonly number[] = [],
): string | undefined {
  const operand = drawn.operand(judgement.operand);
  const { outputs, expected } = judgement;
  const ratios = elementRatios(operand.dtype, valuesOf(outputs[operand.name]), expected[operand.name]);
  const wrong = [...ratios.keys()].filter((index) => ratios[index] > 1);
  if (wrong.length === 0) return undefined;
  const values = describeValues(operand, judgement, wrong, otherErrors);
  const place = describePlace(operand, wrong);
  if (values === undefined && place === undefined) return undefined;
  return [`${operand.name} is ${values ?? 'wrong'}`, place].filter(Boolean).join(' ');
}
