import { accumulatorError } from '../bounds/functions.ts';
import { isPowerOfTwo, U } from '../bounds/units.ts';
import { elementCount, FORMATS } from '../dtype.ts';
import type { Expected } from '../expected.ts';
import type { StepContext } from './context.ts';
import { FUNCTIONS, type FunctionName } from './functions.ts';
import type { Holding } from './holding.ts';
import type { Rows } from './rows.ts';
import type { Step } from './step.ts';

// The two loops name the commonest steps, which V8 then inlines: a call through the table costs more than they do.
const { add, mul } = FUNCTIONS;

function valuesOf(kind: FunctionName, count: number, a: Rows, b: Rows): Float64Array {
  const y = new Float64Array(count);
  const apply = FUNCTIONS[kind].value;
  const [isProduct, isSum] = [kind === 'mul' || kind === 'square', kind === 'add'];
  const { value: aValues, length, stride: aStride } = a;
  const { value: bValues, stride: bStride } = b;
  for (let row = 0, at = 0; at < count; row++) {
    for (let i = 0, p = a.starts[row], q = b.starts[row]; i < length; i++, p += aStride, q += bStride) {
      if (isProduct) y[at++] = aValues[p] * bValues[q];
      else if (isSum) y[at++] = aValues[p] + bValues[q];
      else y[at++] = apply(aValues[p], bValues[q]);
    }
  }
  return y;
}

/** Whether `a` leaves the digits of the other argument as they are: a power of two as a factor, or zero as a term. */
function isNeutral(isProduct: boolean, a: number, aRadius: number): boolean {
  return aRadius === 0 && (a === 0 || (isProduct && isPowerOfTwo(a)));
}

/** Rounding a sum to nearest loses no more than its smaller term, if the larger needs no rounding. So does truncating one of like signs. */
function mostLostInSum(a: number, aRadius: number, b: number, bRadius: number, y: number, holding: Holding): number {
  if (a < b) return mostLostInSum(b, bRadius, a, aRadius, y, holding);
  const { rounding, looseF16 } = holding.arithmetic;
  const staysNear = !looseF16 && (rounding === 'nearest' || (Math.abs(y) >= a && bRadius <= b));
  return staysNear &&
    holding.isSettled(a, aRadius) &&
    holding.isInRange(a) &&
    holding.isInRange(a + b + aRadius + bRadius)
    ? b + bRadius
    : Infinity;
}

function radiiOf(
  { args }: Step,
  kind: FunctionName,
  y: Float64Array,
  a: Rows,
  b: Rows,
  context: StepContext,
): Float64Array {
  const { holding, role, isExactProbe, isRoundedByStore } = context;
  const { arithmetic } = holding;
  const { radius: radiusOf, gives, isFinal, roundings = 1 } = FUNCTIONS[kind];
  const [isProduct, isSum] = [kind === 'mul' || kind === 'square', kind === 'add' || kind === 'sub'];
  // Where these give a power of two, so does every step inside them.
  const keepsPowers = kind === 'rsqrt' || kind === 'sqrt' || kind === 'silu';
  const isHeld = holding.isNarrow && !isFinal;
  const { largest } = FORMATS[arithmetic.accumulate];
  const { value: aValues, radius: aRadii, length, stride: aStride } = a as Required<Rows>;
  const { value: bValues, radius: bRadii, stride: bStride } = b as Required<Rows>;
  const { regroups } = role;
  // What is added to a sum may start its accumulator, and then rounds with every term.
  const aRoundings = role.addedTo[0] * accumulatorError(arithmetic);
  const bRoundings = role.addedTo[1] * accumulatorError(arithmetic);
  // Each of the n additions behind a stepped angle rounds at the size that the angle has by then: n·u·θ/2, or twice that.
  const position =
    role.isAngle && isProduct && arithmetic.angle === 'stepped' ? args.findIndex((arg) => arg.isInteger) : -1;
  const radii = new Float64Array(y.length);
  for (let row = 0, at = 0; at < y.length; row++) {
    for (let i = 0, p = a.starts[row], q = b.starts[row]; i < length; i++, at++, p += aStride, q += bStride) {
      const aSize = Math.abs(aValues[p]);
      const bSize = Math.abs(bValues[q]);
      const carried = aRadii[p] + bRadii[q];
      const size = regroups ? aSize + bSize : Math.abs(y[at]);
      if (isExactProbe && carried === 0 && holding.isWhole(size * role.headroom)) continue;
      let radius = aRoundings * aSize + bRoundings * bSize;
      if (position >= 0) radius += (position === 0 ? aSize : bSize) * U * size;
      const isPassedOn =
        (isProduct || isSum) &&
        ((isNeutral(isProduct, aSize, aRadii[p]) && holding.isSettled(bSize, bRadii[q])) ||
          (isNeutral(isProduct, bSize, bRadii[q]) && holding.isSettled(aSize, aRadii[p]))) &&
        holding.isInRange(size);
      const isExact = isPassedOn && carried === 0;
      if (isProduct) radius += isExact ? 0 : mul.radius(size, aSize, aRadii[p], bSize, bRadii[q], arithmetic);
      else if (isSum) radius += isExact ? 0 : add.radius(size, aSize, aRadii[p], bSize, bRadii[q], arithmetic);
      else radius += radiusOf(y[at], aValues[p], aRadii[p], bValues[q], bRadii[q], arithmetic);
      // The store's rounding is added to every output. A number that is only passed on needs no other.
      if (isPassedOn && isRoundedByStore && !isExact)
        radius -= Math.min(holding.relative * Math.abs(y[at]), radius / 2);
      if (isHeld && !isPassedOn) {
        const share = keepsPowers && holding.isNearPower(size, radius) ? 0.5 : 1;
        const held = share * (roundings - Number(isRoundedByStore)) * holding.resultRadius(size, radius) || 0;
        radius +=
          isSum && !regroups ? Math.min(held, mostLostInSum(aSize, aRadii[p], bSize, bRadii[q], y[at], holding)) : held;
      }
      if (Math.abs(y[at]) + radius <= largest && carried < Infinity) radii[at] = radius;
      // An infinity that was given, as in a mask, is exact. One that may be reached, or a NaN, promises nothing.
      else if (aSize + bSize < Infinity || !(carried < Infinity) || Number.isNaN(y[at])) radii[at] = Infinity;
      // What has a finite radius is finite, and so compares with an infinity in one way.
      else if (Number.isFinite(y[at]) && gives !== 'a condition') radii[at] = aSize < Infinity ? aRadii[p] : bRadii[q];
    }
  }
  return radii;
}

export function evaluateFunction(step: Step, kind: FunctionName, context: StepContext): Expected {
  const onIndices = step.isInteger && step.args.every((arg) => arg.isInteger && !context.stored(arg).radius);
  const [a, b = a] = step.args.map((arg) => (onIndices ? context.stored(arg) : context.loaded(arg)));
  const value = valuesOf(kind, elementCount(step.shape), a, b);
  return { value, radius: a.radius && radiiOf(step, kind, value, a, b, context) };
}

/** Where the kernel may see the condition otherwise, the radius takes in both sides. */
function chosen(count: number, condition: Rows, yes: Rows, no: Rows): Expected {
  const value = new Float64Array(count);
  const radius = yes.radius && new Float64Array(value.length);
  const [yesRadii, noRadii] = [yes.radius, no.radius] as Float64Array[];
  const { value: conditions, radius: doubts, length, stride } = condition;
  for (let row = 0, at = 0; at < value.length; row++) {
    let [c, p, q] = [condition.starts[row], yes.starts[row], no.starts[row]];
    for (let i = 0; i < length; i++, at++, c += stride, p += yes.stride, q += no.stride) {
      const isYes = conditions[c] !== 0;
      value[at] = isYes ? yes.value[p] : no.value[q];
      if (radius === undefined) continue;
      radius[at] = isYes ? yesRadii[p] : noRadii[q];
      if (doubts === undefined || doubts[c] === 0 || doubts[c] < Math.abs(conditions[c])) continue;
      radius[at] = Math.max(radius[at], Math.abs(yes.value[p] - no.value[q]) + (isYes ? noRadii[q] : yesRadii[p]));
    }
  }
  return { value, radius };
}

export function evaluateWhere({ args, shape }: Step, context: StepContext): Expected {
  const stored = args.map((arg) => context.stored(arg));
  const [condition, ...given] = stored;
  const [yes, no] = stored.some(({ radius }) => radius) ? args.slice(1).map((arg) => context.loaded(arg)) : given;
  return chosen(elementCount(shape), condition, yes, no);
}
