import { type DType, elementCount, FORMATS, isScaled } from '@opdiff/harness/dtype';
import { mapRecord } from '@opdiff/harness/helpers';
import type { CodeType, ScaleTensor } from '@opdiff/harness/quant/scaled-formats';
import { denseStrides } from '@opdiff/harness/tensor';
import type { Surface } from './surface.ts';

/** `u8` shows the bytes of quant blocks. */
export type ViewType = DType | 'u8';

/** A tensor in a texture. */
export interface TextureView {
  readonly surface: Surface;
  readonly dtype: ViewType;
  readonly shape: readonly number[];
  /** In elements. */
  readonly strides: readonly number[];
  /** In texels. */
  readonly offset: number;
  /** For a scaled format. It holds however the view is reshaped. */
  readonly scaling?: Scaling;
}

/** The matrices of a scaled operand as they are stored, and the views of its scale operands. */
export interface Scaling {
  readonly code: CodeType;
  readonly rows: number;
  readonly cols: number;
  readonly scales: readonly (ScaleTensor & { readonly view: TextureView })[];
}

/** A call's operands, where each of a scaled format knows its scales. */
export function withScaling(views: Readonly<Record<string, TextureView>>): Record<string, TextureView> {
  return mapRecord(views, (view, name) => {
    if (view.dtype === 'u8' || !isScaled(view.dtype)) return view;
    const { code, scales } = FORMATS[view.dtype];
    const [rows, cols] = view.shape.slice(-2);
    const viewed = scales.map((scale) => ({ ...scale, view: threeAxes(views[`${name}_${scale.name}`]) }));
    return { ...view, scaling: { code, rows, cols, scales: viewed } };
  });
}

export function denseView(surface: Surface, dtype: ViewType, shape: readonly number[]): TextureView {
  return { surface, dtype, shape, strides: denseStrides(shape), offset: 0 };
}

/** Another shape for a view that has no padding. */
export function reshaped(view: TextureView, shape: readonly number[]): TextureView {
  return { ...view, shape, strides: denseStrides(shape) };
}

/** Inserts an axis that repeats the view `size` times. */
export function withAxis(view: TextureView, axis: number, size = 1): TextureView {
  return { ...view, shape: view.shape.toSpliced(axis, 0, size), strides: view.strides.toSpliced(axis, 0, 0) };
}

/** Repeats each axis of size 1, to reach the shape. */
export function broadcast(view: TextureView, shape: readonly number[]): TextureView {
  return { ...view, shape, strides: view.strides.map((stride, axis) => (view.shape[axis] === 1 ? 0 : stride)) };
}

/** `size` entries of the first axis, from `start` on. */
export function sliced(view: TextureView, start: number, size: number): TextureView {
  return { ...view, shape: view.shape.with(0, size), offset: view.offset + start * view.strides[0] };
}

/** One entry of the first axis. */
export function entry(view: TextureView, index: number): TextureView {
  return { ...sliced(view, index, 1), shape: view.shape.slice(1), strides: view.strides.slice(1) };
}

/** Swaps the first two axes. */
export function transposed(view: TextureView): TextureView {
  const swap = ([first, second, ...rest]: readonly number[]): number[] => [second, first, ...rest];
  return { ...view, shape: swap(view.shape), strides: swap(view.strides) };
}

/** The axes z, y and x that a kernel sees. Any further outer axes are folded into z. */
export function threeAxes(view: TextureView): TextureView {
  const { shape, strides } = view;
  if (shape.length < 3) return threeAxes(withAxis(view, 0));
  return { ...view, shape: [elementCount(shape.slice(0, -2)), ...shape.slice(-2)], strides: strides.slice(-3) };
}
