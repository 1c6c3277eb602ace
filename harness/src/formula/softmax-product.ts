/**
 * A softmax followed by a product is one step, as in flash attention. Weight that moves between keys matters only as
 * far as their values differ, which the radii of single weights cannot know. The value of a masked key is never read.
 */
import { type SoftmaxWeights, softmaxWeights, weightedMeanRadius } from '../bounds/softmax.ts';
import { elementCount } from '../dtype.ts';
import { type Bounded, bounded, type Expected } from '../expected.ts';
import { cached } from '../helpers.ts';
import { type Arithmetic, sumFormatOf } from '../precision.ts';
import type { StepContext } from './context.ts';
import type { Rows } from './rows.ts';
import { inputsOf, lastOf, layoutOf, type Step, sourceOf, startsOf, stepsOf } from './step.ts';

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

/** Copies the scores of one row that are not masked into `room`, and gives their keys. */
function unmasked(scores: Rows, row: number, room: Bounded, keys: Int32Array): Int32Array {
  let count = 0;
  for (let key = 0, at = scores.starts[row]; key < scores.length; key++, at += scores.stride) {
    if (scores.value[at] === -Infinity) continue;
    keys[count] = key;
    room.value[count] = scores.value[at];
    room.radius[count++] = scores.radius?.[at] ?? 0;
  }
  return keys.subarray(0, count);
}

/** Far below the smallest f32. */
const WEIGHTLESS = 2 ** -170;

/** Leaves out the keys that no kernel can give any weight, here and in `keys`. That is nearly all keys of a probe. */
function withoutWeightless(softmax: SoftmaxWeights, keys: Int32Array): SoftmaxWeights {
  const { weights, radii } = softmax;
  let [count, top] = [0, 0];
  for (let j = 0; j < keys.length; j++) {
    if (weights[j] + radii[j] < WEIGHTLESS) continue;
    if (j === softmax.top) top = count;
    keys[count] = keys[j];
    weights[count] = weights[j];
    radii[count++] = radii[j];
  }
  if (count === keys.length) return softmax;
  return { ...softmax, weights: weights.subarray(0, count), radii: radii.subarray(0, count), top };
}

const numeric = new WeakMap<Float64Array, boolean>();

/** Zero times NaN is NaN, and a known fault may depend on that. */
function isNumeric(values: Float64Array): boolean {
  return cached(numeric, values, () => !values.some(Number.isNaN));
}

/** Σ weight · the element of each key in the column that lies at `start`. */
function weightedSum(
  weights: Float64Array,
  keys: Int32Array,
  from: Float64Array,
  start: number,
  stride: number,
): number {
  let total = 0;
  for (let j = 0; j < keys.length; j++) total += weights[j] * from[start + keys[j] * stride];
  return total;
}

/** The radius of a query's result in each column. The keys after `keys` have no value, which counts as zero. */
function columnRadius(
  softmax: SoftmaxWeights,
  keys: Int32Array,
  values: Rows,
  arithmetic: Arithmetic,
): (start: number) => number {
  const { weights, radii, leastTotal } = softmax;
  const [column, terms] = [new Float64Array(weights.length), new Float64Array(weights.length)];
  const mostWeights = values.radius && weights.map((weight, j) => weight + radii[j]);
  const meanRadius = weightedMeanRadius(softmax, arithmetic);
  return (start) => {
    for (let j = 0; j < keys.length; j++) {
      column[j] = values.value[start + keys[j] * values.stride];
      terms[j] = weights[j] * column[j];
    }
    const carried = mostWeights
      ? weightedSum(mostWeights, keys, values.radius as Float64Array, start, values.stride)
      : 0;
    return meanRadius(column, terms) + (carried && carried / leastTotal);
  };
}

/** Whether the values are stored numbers that no score depends on. */
function areDrawnApart(weights: Step, values: Step): boolean {
  const names = inputsOf(values).map(({ name }) => name);
  return names.length > 0 && !stepsOf({ weights }).some((step) => step.kind === 'input' && names.includes(step.name));
}

export function evaluateSoftmaxProduct({ args: [left, right], shape }: Step, context: StepContext): Expected {
  const { holding, role } = context;
  const isApart = holding.arithmetic.independent && areDrawnApart(left, right);
  const arithmetic = { ...holding.arithmetic, independent: isApart };
  const ofTotal = { ...arithmetic, accumulate: sumFormatOf(context.declared, 'row_sum') };
  const scores = context.loaded(sourceOf(left).args[0]);
  const values = context.stored(right);
  const queries = startsOf(left.shape, layoutOf(left));
  const [height, width] = shape.slice(-2);
  const y = bounded(elementCount(shape));
  const [room, allKeys] = [bounded(scores.length), new Int32Array(scores.length)];

  for (let query = 0; query < queries.length; query++) {
    const seen = unmasked(scores, queries[query] / scores.length, room, allKeys);
    if (seen.length === 0) {
      y.value.fill(Number.NaN, query * width, (query + 1) * width);
      y.radius.fill(Infinity, query * width, (query + 1) * width);
      continue;
    }
    // With nothing but a sink, there is no term to round.
    if (seen[0] >= values.length) continue;
    const whole = softmaxWeights(room.value.subarray(0, seen.length), room.radius.subarray(0, seen.length), ofTotal);
    const softmax = isNumeric(values.value) ? withoutWeightless(whole, seen) : whole;
    const weighed = seen.subarray(0, softmax.weights.length);
    const keys = weighed.subarray(0, weighed.findLastIndex((key) => key < values.length) + 1);
    const radiusAt = arithmetic.valuesOnly ? undefined : columnRadius(softmax, keys, values, arithmetic);
    for (let i = 0, at = query * width; i < width; i++, at++) {
      const start = values.starts[Math.floor(query / height) * width + i];
      y.value[at] = weightedSum(softmax.weights, keys, values.value, start, values.stride);
      if (radiusAt === undefined) continue;
      const radius = radiusAt(start);
      y.radius[at] = radius + (role.users.length > 0 ? holding.resultRadius(Math.abs(y.value[at]), radius) : 0);
    }
  }
  return arithmetic.valuesOnly ? { value: y.value } : y;
}
