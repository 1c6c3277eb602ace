/**
 * A softmax followed by a product is one step, as in flash attention. Weight that moves between keys matters only as
 * far as their values differ, which the radii of single weights cannot know. The value of a masked key is never read.
 */
import { type SoftmaxWeights, softmaxWeights, WeightedMeans } from '../bounds/softmax.ts';
import { Columns } from '../bounds/sum-totals.ts';
import { elementCount } from '../dtype.ts';
import { type Bounded, bounded, type Expected } from '../expected.ts';
import { sumFormatOf } from '../precision.ts';
import type { StepContext } from './context.ts';
import { forEachMatrix, type Rows } from './rows.ts';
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

/** Copies the scores of one row that are not masked into `room`, and their keys into `keys`. Gives their count. */
function unmasked(scores: Rows, row: number, room: Bounded, keys: Int32Array): number {
  const { value, radius, length, stride } = scores;
  let count = 0;
  for (let key = 0, at = scores.starts[row]; key < length; key++, at += stride) {
    if (value[at] === -Infinity) continue;
    keys[count] = key;
    room.value[count] = value[at];
    if (radius !== undefined) room.radius[count] = radius[at];
    count++;
  }
  return count;
}

function firstOf({ value, radius }: Bounded, count: number): Bounded {
  return { value: value.subarray(0, count), radius: radius.subarray(0, count) };
}

/** Far below the smallest f32. */
const WEIGHTLESS = 2 ** -170;

/** Leaves out the keys that no kernel can give any weight, here and in `keys`. That is nearly all keys of a probe. */
function withoutWeightless(softmax: SoftmaxWeights, keys: Int32Array): SoftmaxWeights {
  const { weights, radii } = softmax;
  let [count, top] = [0, 0];
  for (let j = 0; j < weights.length; j++) {
    if (weights[j] + radii[j] < WEIGHTLESS) continue;
    if (j === softmax.top) top = count;
    keys[count] = keys[j];
    weights[count] = weights[j];
    radii[count++] = radii[j];
  }
  if (count === weights.length) return softmax;
  return { ...softmax, weights: weights.subarray(0, count), radii: radii.subarray(0, count), top };
}

/** How far the column that lies at `start` moves with values that were computed. */
function carriedRadius(softmax: SoftmaxWeights, keys: Int32Array, values: Rows, start: number): number {
  const { weights, radii, leastTotal } = softmax;
  const { radius, length, stride } = values;
  if (radius === undefined) return 0;
  let carried = 0;
  for (let j = 0; j < weights.length && keys[j] < length; j++) {
    carried += (weights[j] + radii[j]) * radius[start + keys[j] * stride];
  }
  return carried && carried / leastTotal;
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
  const [scoreRoom, weightRoom] = [bounded(scores.length), bounded(scores.length)];
  const keys = new Int32Array(scores.length);
  const means = new WeightedMeans(arithmetic);
  const addsMore = !arithmetic.valuesOnly && (values.radius !== undefined || role.users.length > 0);
  let [seen, weights] = [scoreRoom, weightRoom];

  const answer = (query: number, starts: Int32Array, columns: Columns): void => {
    const at = query * width;
    const count = unmasked(scores, queries[query] / scores.length, scoreRoom, keys);
    if (count === 0 && !sourceOf(left).isSafe) {
      y.value.fill(Number.NaN, at, at + width);
      y.radius.fill(Infinity, at, at + width);
    }
    // With nothing but a sink, there is no term to round.
    if (count === 0 || keys[0] >= values.length) return;
    if (count !== seen.value.length) [seen, weights] = [firstOf(scoreRoom, count), firstOf(weightRoom, count)];
    const whole = softmaxWeights(seen.value, seen.radius, ofTotal, weights);
    // Zero times NaN is NaN, and a known fault may depend on that.
    const softmax = columns.hasNaN ? whole : withoutWeightless(whole, keys);
    means.write(y, at, softmax, keys, columns);
    for (let i = 0; i < width && addsMore; i++) {
      const radius = y.radius[at + i] + carriedRadius(softmax, keys, values, starts[i]);
      y.radius[at + i] = radius + (role.users.length > 0 ? holding.resultRadius(Math.abs(y.value[at + i]), radius) : 0);
    }
  };

  const matrixOf = (product: number): number => values.starts[product * width];
  forEachMatrix(queries.length / height, height, matrixOf, (product, places) => {
    const starts = values.starts.subarray(product * width, (product + 1) * width);
    const columns = new Columns(values.value, starts, values.length, values.stride);
    for (const query of places) answer(query, starts, columns);
  });
  return arithmetic.valuesOnly ? { value: y.value } : y;
}
