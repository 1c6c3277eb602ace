/** A drawn length or mask would hide the very terms that a probe is about. */
import { elementCount } from '../dtype.ts';
import { VALUES_ONLY } from '../precision.ts';
import { tensorOfValues } from '../tensor.ts';
import { Evaluation } from './evaluate.ts';
import { behindViews, type Formula, type Step, stepsOf } from './step.ts';

type InputStep = Step & { readonly kind: 'input' };

function inputsBehind(step: Step): InputStep[] {
  return stepsOf({ step }).filter((each) => each.kind === 'input');
}

/** A value for each integer input that only masks: the end of its range at which the masks hide the least. */
export function unmaskingValues(
  formula: Formula,
  ranges: Readonly<Record<string, readonly number[]>>,
): Record<string, number> {
  const steps = stepsOf(formula);
  const indices = steps.flatMap(({ kind, args }) => (kind === 'indexSelect' ? inputsBehind(args[1]) : []));
  const onlyMasks = (input: InputStep): boolean => input.isInteger && !indices.includes(input);
  const isFill = (step: Step): boolean => behindViews(step).kind === 'constant';
  const masks = steps.filter(
    ({ kind, args }) =>
      kind === 'where' && isFill(args[1]) !== isFill(args[2]) && inputsBehind(args[0]).every(onlyMasks),
  );
  const inputs = [...new Set(masks.flatMap(({ args }) => inputsBehind(args[0])))];
  if (inputs.length === 0) return {};
  const keptAt = (end: number): number => {
    const filled = inputs.map(({ name, shape }) => [
      name,
      tensorOfValues('f64', shape, new Float64Array(elementCount(shape)).fill(ranges[name][end])),
    ]);
    const conditions = Object.fromEntries(masks.map(({ args }, at) => [at, args[0]]));
    const call = { formula: conditions, inputs: Object.fromEntries(filled), outputTypes: {} };
    const chosen = new Evaluation(call, VALUES_ONLY).outputs();
    const kept = masks.map(
      ({ args }, at) => chosen[at].value.filter((each) => (each === 0) === isFill(args[1])).length,
    );
    return kept.reduce((a, b) => a + b);
  };
  const end = keptAt(0) > keptAt(1) ? 0 : 1;
  return Object.fromEntries(inputs.map(({ name }) => [name, ranges[name][end]]));
}
