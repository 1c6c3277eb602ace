import type { Params } from '@opdiff/harness/params';

/** An operand's name, or that with its axes in the shader's order, by name or by place. */
export type BoundOperand = string | { readonly operand: string; readonly axes: readonly (string | number)[] };

/**
 * What a variable of the shader holds: an operand; several end to end, or joined along an axis; data of your own; or,
 * for `null`, zeros.
 */
export type Binding =
  | BoundOperand
  | readonly BoundOperand[]
  | { readonly concat: readonly BoundOperand[]; readonly axis: number }
  | ArrayBufferView
  | null;

/** A vector or an array is a list, a matrix a list of columns, and a struct an object. A string names a param. */
export type UniformValue =
  | number
  | boolean
  | string
  | ArrayLike<number>
  | readonly UniformValue[]
  | { readonly [field: string]: UniformValue | undefined };

/** How many workgroups, along x or along up to three axes. */
export type Workgroups = number | readonly number[];

/** The operands as the shader finds them, by name. */
export interface ShaderOperands {
  readonly shapes: Readonly<Record<string, readonly number[]>>;
  /** The step of each axis, in elements. Like the shapes, they are in the op's order of axes. */
  readonly strides: Readonly<Record<string, readonly number[]>>;
  /** The elements from the start of its binding to the operand. */
  readonly offsets: Readonly<Record<string, number>>;
}

type PerCase<Value, P> = Value | ((params: P, operands: ShaderOperands) => Value);
type ByName<Value, P> = PerCase<Readonly<Record<string, PerCase<Value | undefined, P>>>, P>;
type Bindings = Readonly<Record<string, Binding | undefined>>;

export interface ShaderOptions<P = Params> {
  /** By the shader's variable. Default: the operand of the variable's name. */
  readonly bind?: Bindings | ((params: P) => Bindings);
  /** By field, or by variable. Default: the param of the field's name. */
  readonly uniforms?: ByName<UniformValue, P>;
  /** The number of workgroups. An object gives it for each entry point to run, in order. */
  readonly dispatch: PerCase<Workgroups | Readonly<Record<string, Workgroups>>, P>;
  /** The values of `override` declarations. Default: the param of that name, or else the shader's own value. */
  readonly constants?: ByName<number | boolean | string, P>;
  /** Default: the only `@compute` function. */
  readonly entryPoint?: string;
  /** Turns the source into WGSL for one case. Default: it is WGSL already. */
  readonly preprocess?: (source: string, params: P) => string | Promise<string>;
}
