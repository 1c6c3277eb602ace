/**
 * A softmax followed by a product is one step, as in flash attention. Weight that moves between keys matters only as
 * far as their values differ, which the radii of single weights cannot know. The value of a masked key is never read.
 */
import { softmaxWeights, weightedMeanRadius } from '../bounds/softmax.ts';
import { sum } from '../bounds/sum.ts';
import { elementCount } from '../dtype.ts';
import { bounded, type Expected } from '../expected.ts';
import type { StepContext } from './context.ts';
import { lastOf, layoutOf, type Step, sourceOf, startsOf } from './step.ts';

/** Whether each row of the left side is a row of a softmax, or its first part: a sink has a score and no value. */
export function isSoftmaxProduct({ kind, args: [left] }: Step): boolean {
  if (kind !== 'matmul' || sourceOf(left).kind !== 'softmax') return false;
  const { offset, strides } = layoutOf(left);
  const keys = lastOf(sourceOf(left));
  const isAlongRows = (strides.at(-1) === 1 || lastOf(left) === 1) && lastOf(left) <= keys;
  return (
    isAlongRows &&
    offset % keys === 0 &&
    strides.slice(0, -1).every((stride, axis) => left.shape[axis] === 1 || stride % keys === 0)
  );
}

export function evaluateSoftmaxProduct({ args: [left, right], shape }: Step, context: StepContext): Expected {
  const { holding, role } = context;
  const { arithmetic } = holding;
  const scores = context.loaded(sourceOf(left).args[0]);
  const values = context.stored(right);
  const queries = startsOf(left.shape, layoutOf(left));
  const [height, width] = shape.slice(-2);
  const y = bounded(elementCount(shape));
  const room = { keys: new Int32Array(scores.length), scores: bounded(scores.length), column: bounded(scores.length) };
  const allTerms = new Float64Array(scores.length);

  for (let query = 0; query < queries.length; query++) {
    let count = 0;
    for (
      let key = 0, at = scores.starts[queries[query] / scores.length];
      key < scores.length;
      key++, at += scores.stride
    ) {
      if (scores.value[at] === -Infinity) continue;
      room.keys[count] = key;
      room.scores.value[count] = scores.value[at];
      room.scores.radius[count++] = scores.radius?.[at] ?? 0;
    }
    if (count === 0) {
      y.value.fill(Number.NaN, query * width, (query + 1) * width);
      y.radius.fill(Infinity, query * width, (query + 1) * width);
      continue;
    }
    const softmax = softmaxWeights(
      room.scores.value.subarray(0, count),
      room.scores.radius.subarray(0, count),
      arithmetic,
    );
    const [column, terms] = [room.column.value.subarray(0, count), allTerms.subarray(0, count)];
    for (let i = 0, at = query * width; i < width; i++, at++) {
      const start = values.starts[Math.floor(query / height) * width + i];
      let carried = 0;
      for (let j = 0; j < count; j++) {
        const hasValue = room.keys[j] < values.length;
        const from = start + room.keys[j] * values.stride;
        column[j] = hasValue ? values.value[from] : 0;
        terms[j] = softmax.weights[j] * column[j];
        if (values.radius && hasValue) carried += (softmax.weights[j] + softmax.radii[j]) * values.radius[from];
      }
      y.value[at] = sum(terms);
      if (arithmetic.valuesOnly) continue;
      const radius = weightedMeanRadius(softmax, column, terms, arithmetic) + (carried && carried / softmax.leastTotal);
      y.radius[at] = radius + (role.users.length > 0 ? holding.resultRadius(Math.abs(y.value[at]), radius) : 0);
    }
  }
  return arithmetic.valuesOnly ? { value: y.value } : y;
}
