import { describeElement, formatValue, rejectsZeros } from '../compare.ts';
import type { Tensors } from '../fault.ts';
import { SPAN_TOLERANCE } from '../program/estimate.ts';
import { bytesOf } from '../tensor.ts';
import { firstDifference } from '../trial/damage.ts';
import type { DrawnCase } from '../trial/draw.ts';
import type { Judgement } from '../trial/judge.ts';
import { unpack } from '../trial/memory.ts';
import { resultOf } from './block-spec.ts';
import type { Span } from './span.ts';

/** The outputs, less the stages that the kernel left untouched because it does not have them. */
export function suppliedOutputs(drawn: DrawnCase, outputs: Tensors): Tensors {
  const supplied = Object.entries(outputs).filter(([name, got]) => {
    if (drawn.spec.operands[name].present === undefined) return true;
    const operand = drawn.operand(name);
    return firstDifference(bytesOf(unpack(operand, operand.image)), bytesOf(got)) < got.data.byteLength;
  });
  return Object.fromEntries(supplied);
}

/** `first stage that diverges: q (qr, qn are right); q[0, 1, 2]: got …` */
export function describeStage({ operand, outputs, expected, worst }: Judgement): string {
  const names = Object.keys(outputs);
  const earlier = names.slice(0, names.indexOf(operand));
  const after = earlier.length === 0 ? 'judged from the inputs' : `right before it: ${earlier.join(', ')}`;
  const { relativeError } = expected[operand] as Span;
  const error = relativeError
    ? [`relative L2 error ${formatValue(relativeError, 2)}, allowed ${formatValue(SPAN_TOLERANCE)}`]
    : [];
  const element = describeElement(operand, outputs[operand], expected[operand], worst);
  return [`the first stage that diverges is ${operand} (${after})`, ...error, element].join('; ');
}

/** A cache that is mostly left alone always rejects zeros, so only the result says whether a case is evidence. */
export function resultProvesNothing({ spec }: DrawnCase, { outputs, expected }: Judgement): boolean {
  const result = resultOf(spec);
  return rejectsZeros(outputs[result].dtype, expected[result]) === false;
}

/** A diagnosis that names the stage. Without stages, the output that is wrong does not say where the fault is. */
export function atStage(
  diagnosis: string | undefined,
  { params }: DrawnCase,
  { operand }: Judgement,
): string | undefined {
  if (params.stages !== true || diagnosis?.endsWith(`in stage ${operand}`)) return diagnosis;
  return [diagnosis, `the first stage that diverges is ${operand}`].filter(Boolean).join('; ');
}
