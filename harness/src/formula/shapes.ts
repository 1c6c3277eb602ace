/** Views, and the rules for shapes, which are PyTorch's. */
import { elementCount } from '../dtype.ts';
import { denseStrides } from '../tensor.ts';
import { type Dimensions, isDense, type Layout, layoutOf, type Step, sourceOf } from './step.ts';

/** A size does not split evenly. Such a case is impossible, and no mistake in the formula. */
export class UnevenSplit extends Error {
  /** What the size should be a multiple of, if that is known. */
  readonly multiple: number;

  constructor(message: string, multiple = 1) {
    super(message);
    this.multiple = multiple;
  }
}

/** `[rows=3, cols=65]` */
export function describeShape({ shape, axes }: Dimensions): string {
  return `[${shape.map((size, axis) => (axes[axis] ? `${axes[axis]}=${size}` : size)).join(', ')}]`;
}

/** Counts a negative axis from the end. */
export function axisIn(step: Dimensions, axis: number, rank = step.shape.length): number {
  if (Number.isInteger(axis) && axis >= -rank && axis < rank) return (axis + rank) % rank;
  const wayOut = rank === 0 ? 'it is a single number' : `give a number from ${-rank} to ${rank - 1}`;
  throw new Error(`${describeShape(step)} has no axis ${JSON.stringify(axis)}: ${wayOut}`);
}

function checkWhole(method: string, sizes: readonly number[]): void {
  if (!sizes.every(Number.isFinite))
    throw new Error(`${method} takes numbers, and got ${sizes.map(String).join(', ')}`);
  if (!sizes.every(Number.isInteger))
    throw new UnevenSplit(`${method} takes whole numbers, and got ${sizes.join(', ')}`);
}

function viewOf(source: Step, { shape, axes }: Dimensions, layout: Layout): Step {
  return { kind: 'view', layout, args: [source], shape, axes, isInteger: source.isInteger };
}

/** Takes the axes in this order. −1 stands for a new axis of size 1, and an axis of size 1 may be left out. */
export function permuted(step: Step, order: readonly number[]): Step {
  if (order.length === step.shape.length && order.every((axis, index) => axis === index)) return step;
  const { offset, strides } = layoutOf(step);
  const dimensions = { shape: order.map((axis) => step.shape[axis] ?? 1), axes: order.map((axis) => step.axes[axis]) };
  return viewOf(sourceOf(step), dimensions, { offset, strides: order.map((axis) => strides[axis] ?? 0) });
}

export function axesOf({ shape }: Dimensions): number[] {
  return shape.map((_, axis) => axis);
}

export function narrowed(step: Step, axis: number, start: number, length: number): Step {
  checkWhole('narrow', [start, length]);
  const first = start < 0 ? start + step.shape[axis] : start;
  if (first < 0 || length < 0 || first + length > step.shape[axis]) {
    throw new Error(
      `narrow takes ${length} elements from ${start} on, outside axis ${axis} of ${describeShape(step)}. If a size must be larger, give it a min`,
    );
  }
  const { offset, strides } = layoutOf(step);
  const dimensions = { shape: step.shape.with(axis, length), axes: step.axes.with(axis, undefined) };
  return viewOf(sourceOf(step), dimensions, { offset: offset + first * strides[axis], strides });
}

/** Windows of `size` along an axis, as a new last axis. */
export function unfolded(step: Step, axis: number, size: number, stride: number): Step {
  narrowed(step, axis, 0, size);
  const { offset, strides } = layoutOf(step);
  const shape = [...step.shape.with(axis, Math.floor((step.shape[axis] - size) / stride) + 1), size];
  const layout = { offset, strides: [...strides.with(axis, stride * strides[axis]), strides[axis]] };
  return viewOf(sourceOf(step), { shape, axes: [...step.axes, undefined] }, layout);
}

export function reshaped(step: Step, sizes: readonly number[], names?: readonly string[]): Step {
  checkWhole('reshape', sizes);
  const count = elementCount(step.shape);
  const known = elementCount(sizes.filter((size) => size !== -1));
  const shape = sizes.map((size) => (size === -1 ? count / known : size));
  const problem = `reshape cannot make [${sizes.join(', ')}] of ${describeShape(step)}`;
  if (!shape.every(Number.isInteger)) throw new UnevenSplit(problem, known);
  if (elementCount(shape) !== count || shape.some((size) => size < 0)) throw new Error(problem);
  const view = strided(step, shape, { offset: 0, strides: denseStrides(shape) });
  return names ? { ...view, axes: names } : view;
}

/** Any view of a step's elements in row-major order. An axis keeps its name if it keeps its size and its stride. */
export function strided(step: Step, shape: readonly number[], { offset, strides }: Layout): Step {
  const before = denseStrides(step.shape);
  const nameOf = (size: number, axis: number): string | undefined =>
    step.axes.find((_, old) => step.shape[old] === size && before[old] === strides[axis]);
  const dimensions = { shape, axes: shape.map(nameOf) };
  const layout = layoutOf(step);
  return isDense(step.shape, layout)
    ? viewOf(sourceOf(step), dimensions, { offset: layout.offset + offset, strides })
    : viewOf(step, dimensions, { offset, strides });
}

/** The shape that all of these broadcast to. */
export function commonShape(method: string, all: readonly Dimensions[], shown = all): Dimensions {
  const rank = Math.max(...all.map(({ shape }) => shape.length));
  const shape = new Array<number>(rank).fill(1);
  const axes = new Array<string | undefined>(rank).fill(undefined);
  for (const each of all) {
    each.shape.forEach((size, own) => {
      const axis = own + rank - each.shape.length;
      if (size === shape[axis]) axes[axis] ??= each.axes[own];
      else if (shape[axis] === 1) [shape[axis], axes[axis]] = [size, each.axes[own]];
      else if (size !== 1) throw new Error(`${method} cannot broadcast ${shown.map(describeShape).join(' with ')}`);
    });
  }
  return { shape, axes };
}

/** The step must broadcast to `to`. */
export function expanded(step: Step, to: Dimensions): Step {
  const added = to.shape.length - step.shape.length;
  if (added === 0 && to.shape.every((size, axis) => size === step.shape[axis])) return step;
  const { offset, strides } = layoutOf(step);
  const repeating = to.shape.map((size, axis) => (step.shape[axis - added] === size ? strides[axis - added] : 0));
  return viewOf(sourceOf(step), to, { offset, strides: repeating });
}

export function leading({ shape, axes }: Dimensions, count: number): Dimensions {
  return { shape: shape.slice(0, count), axes: axes.slice(0, count) };
}

export function trailing({ shape, axes }: Dimensions, first: number): Dimensions {
  return { shape: shape.slice(first), axes: axes.slice(first) };
}

export function joined(...parts: Dimensions[]): Dimensions {
  return parts.reduce((a, b) => ({ shape: a.shape.concat(b.shape), axes: a.axes.concat(b.axes) }), {
    shape: [],
    axes: [],
  });
}
