import { describeElement, judgeOutput, type OutputVerdict, rejectsZeros } from '../compare.ts';
import type { ExpectedOutputs, Tensors } from '../fault.ts';
import type { OpSpec } from '../op-spec.ts';
import { totalRadiusIn, withRowsJudged } from './rows.ts';

/** The verdict on all outputs of one call, told through the worst. */
export interface Judgement extends OutputVerdict {
  readonly operand: string;
  readonly outputs: Tensors;
  readonly expected: ExpectedOutputs;
}

/** The first output that is wrong, since later ones may only inherit its error; or else the nearest to failing. */
export function judge(outputs: Tensors, given: ExpectedOutputs): Judgement {
  const expected = { ...given };
  const verdicts = Object.entries(outputs).map(([operand, got]) => {
    const verdict = judgeOutput(got, given[operand]);
    if (verdict.wrong === 0) expected[operand] = withRowsJudged(got, given[operand]);
    return { operand, ...(expected[operand] === given[operand] ? verdict : judgeOutput(got, expected[operand])) };
  });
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
  const verdicts = names.map((name) => {
    const byElements = rejectsZeros(outputs[name].dtype, expected[name]);
    return byElements === false ? totalRadiusIn(outputs[name], expected[name]) < 1 : byElements;
  });
  return verdicts.includes(false) && !verdicts.includes(true);
}

/** How far the loosest output may be off, as a share of its length. */
export function allowedShare({ outputs, expected }: Judgement): number {
  const shares = Object.keys(outputs).map((name) => {
    const { value, radius = [] } = expected[name];
    let [allowed, wanted] = [0, 0];
    for (let i = 0; i < radius.length; i++) {
      if (!Number.isFinite(value[i])) continue;
      allowed += radius[i] ** 2;
      wanted += value[i] ** 2;
    }
    return wanted > 0 ? Math.sqrt(allowed / wanted) : 0;
  });
  return Math.max(...shares);
}
