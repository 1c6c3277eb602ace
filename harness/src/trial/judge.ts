import { describeElement, judgeOutput, type OutputVerdict, rejectsZeros } from '../compare.ts';
import type { ExpectedOutputs, Tensors } from '../fault.ts';
import type { OpSpec } from '../op-spec.ts';

/** The verdict on all outputs of one call, told through the worst. */
export interface Judgement extends OutputVerdict {
  readonly operand: string;
  readonly outputs: Tensors;
  readonly expected: ExpectedOutputs;
}

/** The first output that is wrong, since later ones may only inherit its error; or else the nearest to failing. */
export function judge(outputs: Tensors, expected: ExpectedOutputs): Judgement {
  const verdicts = Object.entries(outputs).map(([operand, got]) => ({
    operand,
    ...judgeOutput(got, expected[operand]),
  }));
  const worst = verdicts.find(({ wrong }) => wrong > 0) ?? verdicts.reduce((a, b) => (b.ratio > a.ratio ? b : a));
  return { ...worst, outputs, expected };
}

export function describeJudgement({ operand, outputs, expected, worst, wrong }: Judgement): string {
  const { value, detail } = expected[operand];
  const element = describeElement(operand, outputs[operand], expected[operand], worst);
  if (detail !== undefined) return `${detail}; ${element}`;
  return wrong > 1 ? `${element} (${wrong} of ${value.length} elements are wrong)` : element;
}

/** For outputs that each feed the later ones. */
export function describeFirstStage({ operand, outputs }: Judgement): string {
  const names = Object.keys(outputs);
  const earlier = names.slice(0, names.indexOf(operand));
  const after = earlier.length === 0 ? 'judged from the inputs' : `right before it: ${earlier.join(', ')}`;
  return `the first stage that diverges is ${operand} (${after})`;
}

/** Whether the radii are so wide that zeros would pass. A block's cache always rejects them, so it does not count. */
export function provesNothing({ finalOutput }: OpSpec, { outputs, expected }: Judgement): boolean {
  const names = finalOutput === undefined ? Object.keys(outputs) : [finalOutput];
  const verdicts = names.map((name) => rejectsZeros(outputs[name].dtype, expected[name]));
  return verdicts.includes(false) && !verdicts.includes(true);
}
