// Where operands lie in a buffer that holds them as the shader wants: in another order of axes, or side by side.
import type { View } from '@opdiff/harness/device';
import { BLOCKS, byteLength, elementCount, isQuant, roundUp } from '@opdiff/harness/dtype';
import { denseStrides } from '@opdiff/harness/tensor';
import type { FieldPlace } from '@opdiff/harness/validate';
import type { BoundOperand } from './options.ts';
import type { ShaderCall } from './shader-call.ts';

/** An operand in such a buffer. */
export interface Piece {
  readonly name: string;
  readonly view: View;
  /** In bytes. */
  readonly start: number;
  /** In elements, in the op's order of axes. */
  readonly strides: readonly number[];
}

export interface Arrangement {
  readonly pieces: readonly Piece[];
  readonly bytes: number;
}

interface Permuted extends Pick<Piece, 'name' | 'view'> {
  /** The op's axis at each of the shader's places. */
  readonly order: readonly number[];
  /** In the shader's order. */
  readonly shape: readonly number[];
}

export function nameOf(bound: BoundOperand): string {
  return typeof bound === 'string' ? bound : bound.operand;
}

function permuted(bound: BoundOperand, { context, table, params }: ShaderCall, place: FieldPlace): Permuted {
  const name = nameOf(bound);
  const view = context.call.operands[name];
  const places = [...view.shape.keys()];
  if (typeof bound === 'string') return { name, view, order: places, shape: view.shape };
  const names = table ? Object.keys(table[name].shape(params)) : [];
  const order = bound.axes.map((axis) => {
    if (typeof axis === 'number') return axis < 0 ? axis + places.length : axis;
    if (table === undefined) throw place.error('must give its axes by number: their names are not known here');
    if (!names.includes(axis)) throw place.unknown(`axis of ${name}`, axis, names);
    return names.indexOf(axis);
  });
  if (order.length !== places.length || !places.every((axis) => order.includes(axis))) {
    throw place.error(`must list each axis of ${name} once: ${(table ? names : places).join(', ')}`);
  }
  if (isQuant(view.dtype) && order.at(-1) !== places.at(-1)) {
    throw place.error(`cannot move the last axis of ${name}, along which its ${view.dtype} blocks lie`);
  }
  return { name, view, order, shape: order.map((axis) => view.shape[axis]) };
}

/** `whole` is the shape, in the shader's order, of the dense tensor that it is part of. */
function pieceOf({ name, view, order }: Permuted, start: number, whole: readonly number[]): Piece {
  const steps = denseStrides(whole);
  return { name, view, start, strides: view.shape.map((_, axis) => steps[order.indexOf(axis)]) };
}

function endToEnd(parts: readonly Permuted[]): Arrangement {
  let bytes = 0;
  const pieces = parts.map((part) => {
    const { dtype } = part.view;
    // Each starts at a whole number of its own blocks, so that its offset can be told in elements.
    const start = roundUp(bytes, BLOCKS[dtype].bytes);
    bytes = start + byteLength(dtype, elementCount(part.shape));
    return pieceOf(part, start, part.shape);
  });
  return { pieces, bytes };
}

function joined(parts: readonly Permuted[], given: number, place: FieldPlace): Arrangement {
  const [{ shape, view }] = parts;
  const axis = given < 0 ? given + shape.length : given;
  if (!(axis in shape)) throw place.error(`has no axis ${given}: its operands have ${shape.length}`);
  const across = (part: Permuted): string =>
    `${part.view.dtype} ${part.shape.map((size, at) => (at === axis ? '' : size))}`;
  if (parts.some((part) => across(part) !== across(parts[0]))) {
    const shapes = parts.map((part) => `${part.name} is ${part.view.dtype} [${part.shape.join(', ')}]`);
    throw place.error(`joins operands that differ in more than axis ${given}: ${shapes.join('; ')}`);
  }
  const before = (index: number): number => parts.slice(0, index).reduce((total, part) => total + part.shape[axis], 0);
  const whole = shape.map((size, at) => (at === axis ? before(parts.length) : size));
  const step = denseStrides(whole)[axis];
  return {
    pieces: parts.map((part, index) => pieceOf(part, byteLength(view.dtype, before(index) * step), whole)),
    bytes: byteLength(view.dtype, elementCount(whole)),
  };
}

/** Lays out one or more operands that the call has: end to end, or joined along an axis. */
export function arrange(
  bound: readonly BoundOperand[],
  axis: number | undefined,
  call: ShaderCall,
  place: FieldPlace,
): Arrangement {
  const parts = bound.map((each) => permuted(each, call, place));
  return axis === undefined ? endToEnd(parts) : joined(parts, axis, place);
}
