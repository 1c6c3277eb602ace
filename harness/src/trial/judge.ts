import { describeElement, judgeOutput, type OutputVerdict, rejectsZeros } from '../compare.ts';
import type { Expectations, Tensors } from '../fault.ts';

/** The verdict on all outputs of one call, told through the worst. */
export interface Judgement extends OutputVerdict {
  readonly operand: string;
  readonly outputs: Tensors;
  readonly expected: Expectations;
}

/** The first output that is wrong, since later ones may only inherit its error; or else the nearest to failing. */
export function judge(outputs: Tensors, expected: Expectations): Judgement {
  const verdicts = Object.entries(outputs).map(([operand, got]) => ({
    operand,
    ...judgeOutput(got, expected[operand]),
  }));
  const worst = verdicts.find(({ wrong }) => wrong > 0) ?? verdicts.reduce((a, b) => (b.ratio > a.ratio ? b : a));
  return { ...worst, outputs, expected };
}

export function describeJudgement({ operand, outputs, expected, worst, wrong }: Judgement): string {
  const count = wrong > 1 ? ` (${wrong} of ${expected[operand].value.length} elements are wrong)` : '';
  return describeElement(operand, outputs[operand], expected[operand], worst) + count;
}

/** Whether the radii are so wide that zeros would pass. */
export function provesNothing({ outputs, expected }: Judgement): boolean {
  const verdicts = Object.entries(outputs).map(([name, { dtype }]) => rejectsZeros(dtype, expected[name]));
  return verdicts.includes(false) && !verdicts.includes(true);
}
