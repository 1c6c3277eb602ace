import { elementRatios } from '../compare.ts';
import { coordinatesOf, denseStrides, valuesOf } from '../tensor.ts';
import type { DrawnCase } from '../trial/draw.ts';
import type { Judgement } from '../trial/judge.ts';
import { type PlacedOperand, unpack } from '../trial/memory.ts';

/** How many times the others' relative error the wrong elements must have, for their place to mean something. */
const MIN_CONTRAST = 3;

/**
 * An error that is everywhere passes the radius only here and there, and a factor leaves zeros as they are. So the
 * elements elsewhere must hold something, and be clearly nearer to it.
 */
function standsOut(
  { operand, outputs, expected }: Judgement,
  wrong: readonly number[],
  isElsewhere: (index: number) => boolean,
): boolean {
  const { value, radius } = expected[operand];
  if (radius === undefined) return true;
  const got = valuesOf(outputs[operand]);
  const errorOf = (indices: readonly number[]): number => {
    let [missed, wanted] = [0, 0];
    for (const i of indices.filter((index) => Number.isFinite(got[index] + value[index] + radius[index]))) {
      missed += (got[i] - value[i]) ** 2;
      wanted += value[i] ** 2;
    }
    return Math.sqrt(missed / wanted);
  };
  return errorOf(wrong) > MIN_CONTRAST * errorOf([...value.keys()].filter(isElsewhere));
}

/** The axes along which only a part is wrong. */
function describePlace(
  { axes, shape }: PlacedOperand,
  wrong: readonly number[],
  isClear: (isElsewhere: (index: number) => boolean) => boolean,
): string | undefined {
  const seen = shape.map(() => new Set<number>());
  for (const index of wrong) for (const [axis, at] of coordinatesOf(index, shape).entries()) seen[axis].add(at);
  const parts = seen.flatMap((places, axis) => {
    const sorted = [...places].sort((a, b) => a - b);
    const [first, last] = [sorted[0], sorted[sorted.length - 1]];
    const stride = denseStrides(shape)[axis];
    const isElsewhere = (index: number): boolean => !places.has(Math.floor(index / stride) % shape[axis]);
    if (sorted.length === shape[axis] || !isClear(isElsewhere)) return [];
    if (sorted.length === last - first + 1)
      return [`${axes[axis]} ${first === last ? first : `${first} to ${last}`} of ${shape[axis]}`];
    const step = sorted[1] - first;
    const regular = sorted.length > 2 && sorted.every((at, index) => at === first + index * step);
    return regular ? [`${axes[axis]} ${first} to ${last} in steps of ${step}`] : [];
  });
  return parts.length === 0 ? undefined : `only at ${parts.join(', ')}`;
}

function describeValues(operand: PlacedOperand, { outputs }: Judgement, wrong: readonly number[]): string | undefined {
  const got = valuesOf(outputs[operand.name]);
  const before = valuesOf(unpack(operand, operand.image));
  // An output that starts as NaN has the same bits whether it is left alone or given a NaN from the poison.
  const called = (word: string, is: (value: number) => boolean): string | undefined => {
    const count = wrong.filter((index) => is(got[index])).length;
    return count === 0 ? undefined : count === wrong.length ? word : `partly ${word}`;
  };
  const broken = called('NaN', Number.isNaN) ?? called('infinite', (each) => !Number.isFinite(each));
  if (broken !== undefined) return broken;
  if (wrong.every((index) => Object.is(got[index], before[index]))) return 'never written';
  return wrong.every((index) => got[index] === 0) ? 'zero' : undefined;
}

/** What the wrong elements have in common, for when no known fault reproduces them. */
export function describePattern(drawn: DrawnCase, judgement: Judgement): string | undefined {
  const operand = drawn.operand(judgement.operand);
  const { outputs, expected } = judgement;
  const ratios = elementRatios(operand.dtype, valuesOf(outputs[operand.name]), expected[operand.name]);
  const wrong = [...ratios.keys()].filter((index) => ratios[index] > 1);
  if (wrong.length === 0) return undefined;
  const values = describeValues(operand, judgement, wrong);
  const isClear = (isElsewhere: (index: number) => boolean): boolean =>
    values !== undefined || standsOut(judgement, wrong, isElsewhere);
  // A rule on whole rows marks only the worst of the elements that break it.
  const place = expected[operand.name].detail === undefined ? describePlace(operand, wrong, isClear) : undefined;
  if (values === undefined && place === undefined) return undefined;
  return [`${operand.name} is ${values ?? 'wrong'}`, place].filter(Boolean).join(' ');
}
