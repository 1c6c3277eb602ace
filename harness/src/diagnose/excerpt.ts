import { elementName, elementRatios, formatValue, isJudgedTogether, radiusIn } from '../compare.ts';
import type { ElementRow } from '../report.ts';
import { readValues } from '../tensor.ts';
import type { Judgement } from '../trial/judge.ts';

const ELEMENTS = 7;

function describeRadius(radius: number | undefined): string {
  if (radius === undefined) return 'bit for bit';
  return radius === Infinity ? 'no bound' : `±${formatValue(radius, 2)}`;
}

/** The worst element and those that lie beside it in memory. */
export function excerptOf({ operand, outputs, expected, worst }: Judgement): ElementRow[] {
  const output = outputs[operand];
  const whole = expected[operand];
  const start = Math.max(0, Math.min(worst - (ELEMENTS >> 1), whole.value.length - ELEMENTS));
  const [value, radius] = [whole.value, whole.radius].map((all) => all?.subarray(start, start + ELEMENTS));
  const part = { ...whole, value: value as Float64Array, radius };
  const got = readValues(output, start, new Float64Array(part.value.length));
  return Array.from(elementRatios(output.dtype, got, part), (ratio, i) => ({
    element: elementName(operand, start + i, output.shape),
    got: formatValue(got[i]),
    expected: formatValue(part.value[i]),
    allowed: isJudgedTogether(whole)
      ? 'judged together'
      : describeRadius(radius && radiusIn(output.dtype, part.value[i], radius[i])),
    status: start + i === worst ? 'worst' : ratio > 1 ? 'wrong' : 'right',
  }));
}
