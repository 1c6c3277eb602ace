import { accumulatorError } from '../bounds/functions.ts';
import { U } from '../bounds/units.ts';
import { elementCount, FORMATS } from '../dtype.ts';
import type { Expected } from '../expected.ts';
import type { StepContext } from './context.ts';
import { type ElementFunction, FUNCTIONS, type FunctionName } from './functions.ts';
import type { Rows } from './rows.ts';
import type { Step } from './step.ts';

/** The commonest steps are written out, since a call for each element costs more than they do. */
function valuesOf(kind: FunctionName, count: number, a: Rows, b: Rows): Float64Array {
  const y = new Float64Array(count);
  const apply = FUNCTIONS[kind].value;
  for (let row = 0, at = 0; at < count; row++) {
    for (let i = 0, p = a.starts[row], q = b.starts[row]; i < a.length; i++, p += a.stride, q += b.stride) {
      if (kind === 'mul' || kind === 'square') y[at++] = a.value[p] * b.value[q];
      else y[at++] = apply(a.value[p], b.value[q]);
    }
  }
  return y;
}

function radiiOf(kind: FunctionName, y: Float64Array, a: Rows, b: Rows, context: StepContext): Float64Array {
  const { holding, role, isExactProbe } = context;
  const { arithmetic, isNarrow } = holding;
  const { radius: radiusOf, isFinal }: ElementFunction = FUNCTIONS[kind];
  const { largest } = FORMATS[arithmetic.accumulate];
  const [aRadii, bRadii] = [a.radius as Float64Array, b.radius as Float64Array];
  const { regroups } = role;
  // What is added to a sum may start its accumulator, and then rounds with every term.
  const [aRoundings, bRoundings] = role.addedTo.map((terms) => terms * accumulatorError(arithmetic));
  const radii = new Float64Array(y.length);
  for (let row = 0, at = 0; at < y.length; row++) {
    for (let i = 0, p = a.starts[row], q = b.starts[row]; i < a.length; i++, at++, p += a.stride, q += b.stride) {
      const aSize = Math.abs(a.value[p]);
      const bSize = Math.abs(b.value[q]);
      const carried = aRadii[p] + bRadii[q];
      const size = regroups ? aSize + bSize : Math.abs(y[at]);
      if (isExactProbe && carried === 0 && holding.isWhole(size * role.headroom)) continue;
      let radius = radiusOf(y[at], a.value[p], aRadii[p], b.value[q], bRadii[q], arithmetic);
      radius += (regroups ? 2 * U * (size - Math.abs(y[at])) : 0) + aRoundings * aSize + bRoundings * bSize;
      if (isNarrow && !isFinal) radius += holding.resultRadius(size, radius);
      if (Math.abs(y[at]) + radius <= largest && carried < Infinity) radii[at] = radius;
      // An infinity that was given, as in a mask, is exact. One that may be reached, or a NaN, promises nothing.
      else if (aSize + bSize < Infinity || !(carried < Infinity) || Number.isNaN(y[at])) radii[at] = Infinity;
      else if (Number.isFinite(y[at])) radii[at] = aSize < Infinity ? aRadii[p] : bRadii[q];
    }
  }
  return radii;
}

export function evaluateFunction(step: Step, kind: FunctionName, context: StepContext): Expected {
  const onIndices = step.isInteger && step.args.every((arg) => arg.isInteger && !context.stored(arg).radius);
  const [a, b = a] = step.args.map((arg) => (onIndices ? context.stored(arg) : context.loaded(arg)));
  const value = valuesOf(kind, elementCount(step.shape), a, b);
  return { value, radius: a.radius && radiiOf(kind, value, a, b, context) };
}

/** Where the kernel may see the condition otherwise, the radius takes in both sides. */
export function evaluateWhere({ args, shape }: Step, context: StepContext): Expected {
  const stored = args.map((arg) => context.stored(arg));
  const [condition, ...given] = stored;
  const [yes, no] = stored.some(({ radius }) => radius) ? args.slice(1).map((arg) => context.loaded(arg)) : given;
  const value = new Float64Array(elementCount(shape));
  const radius = yes.radius && new Float64Array(value.length);
  for (let row = 0, at = 0; at < value.length; row++) {
    for (let i = 0; i < condition.length; i++, at++) {
      const c = condition.starts[row] + i * condition.stride;
      const taken = condition.value[c] !== 0 ? yes : no;
      const t = taken.starts[row] + i * taken.stride;
      value[at] = taken.value[t];
      if (radius === undefined) continue;
      radius[at] = (taken.radius as Float64Array)[t];
      const doubt = condition.radius?.[c] ?? 0;
      if (doubt === 0 || doubt < Math.abs(condition.value[c])) continue;
      const other = taken === yes ? no : yes;
      const o = other.starts[row] + i * other.stride;
      radius[at] = Math.max(radius[at], Math.abs(other.value[o] - value[at]) + (other.radius as Float64Array)[o]);
    }
  }
  return { value, radius };
}
