import type { Fragment } from './glsl/natives.ts';
import type { TextureView } from './view.ts';

/** How a kernel function sees a view. The elements of an i32 view are integers. */
export type Vector = readonly number[];
export type Matrix = readonly Vector[];
export type Cube = readonly Matrix[];
/** A float argument. A plain `number` is an integer. */
export type Real = number & { readonly real: true };

export interface RealArgument {
  readonly real: number;
}
export type Argument = TextureView | RealArgument | number | boolean;

type ArgumentFor<Parameter> = Parameter extends Real
  ? RealArgument
  : Parameter extends number | boolean
    ? Parameter
    : TextureView;
export type ArgumentsFor<Parameters> = { [Index in keyof Parameters]: ArgumentFor<Parameters[Index]> };

/** Gives one element of the output. gpu.js compiles its source text, so it uses nothing from outside itself. */
export type PassFunction<Parameters extends unknown[] = never[]> = (this: Fragment, ...values: Parameters) => number;

/** One run of a kernel function over every element of a view. */
export interface Pass {
  readonly output: TextureView;
  readonly kernel: PassFunction;
  readonly values: readonly Argument[];
  /** Plane z of the result goes to plane `list[z]` of the output, or nowhere if that is −1. */
  readonly list?: TextureView;
}

export function real(value: number): RealArgument {
  return { real: value };
}

export function isView(value: Argument): value is TextureView {
  return typeof value === 'object' && 'surface' in value;
}
