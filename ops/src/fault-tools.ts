/** Ways to state a known fault as a small change to the inputs or the outputs. */
import type { Expected, ExpectedOutputs, Fault, FormulaTensor, Tensor, Tensors } from '@opdiff/harness/spec';
import { mapValues, valuesOf } from '@opdiff/harness/spec';

/** The most workgroups along one axis of a WebGPU dispatch, unless a higher limit is asked for. */
export const WORKGROUP_LIMIT = 65_535;

/** A tensor whose element `i` is the element `sourceOf(i)` of this one. */
export function gathered(tensor: Tensor, sourceOf: (index: number) => number): Tensor {
  const values = valuesOf(tensor);
  return mapValues(tensor, (_, index) => values[sourceOf(index)]);
}

/** The outputs when each element of one input is changed. Nothing for a case without that input. */
export function withChanged<P, Inputs extends Partial<Tensors>, Outputs>(
  name: keyof Inputs,
  change: (value: number, index: number, params: P) => number,
): Fault<P, Inputs, Outputs>['outputs'] {
  return ({ inputs, params, reference }) => {
    const input = inputs[name];
    return (
      input && reference({ inputs: { ...inputs, [name]: mapValues(input, (value, i) => change(value, i, params)) } })
    );
  };
}

/** The right outputs, with each element of one changed. Nothing for a case without that output. */
export function withResult<P, Inputs, Outputs extends Partial<ExpectedOutputs>>(
  name: keyof Outputs,
  change: (value: number, index: number, params: P) => number,
): Fault<P, Inputs, Outputs>['outputs'] {
  return ({ params, reference }) => {
    const outputs = reference();
    const right = outputs[name];
    return (
      right && { ...outputs, [name]: { ...right, value: right.value.map((value, i) => change(value, i, params)) } }
    );
  };
}

/** Where element `index` of [outer, inner, length] lies if the first two axes are swapped. */
export function swappedAxes(index: number, outer: number, inner: number, length = 1): number {
  const row = Math.floor(index / length);
  return ((row % inner) * outer + Math.floor(row / inner)) * length + (index % length);
}

/** Each [rows, cols] matrix in a stack of them, transposed. */
export function transposed(matrices: Float64Array, rows: number, cols: number): Float64Array {
  const size = rows * cols;
  return matrices.map((_, i) => matrices[i - (i % size) + swappedAxes(i % size, cols, rows)]);
}

/** The first slice along the first axis, in the place of each. */
export function firstForAll(tensor: FormulaTensor): FormulaTensor {
  return tensor.narrow(0, 0, 1).expand(...tensor.shape);
}

/** The tensor as a kernel sees it that takes its first two axes to be stored the other way round. */
export function readAxesSwapped(tensor: FormulaTensor): FormulaTensor {
  const [outer, inner, ...rest] = tensor.shape;
  return tensor.reshape(inner, outer, ...rest).transpose(0, 1);
}

/** The right outputs, but some elements of one of them keep what they held before. Nothing if there are none. */
export function unwritten<P, Inputs, Outputs extends ExpectedOutputs>(
  name: keyof Outputs & string,
  isUnwritten: (index: number, params: P, inputs: Inputs) => boolean,
): Fault<P, Inputs, Outputs>['outputs'] {
  return ({ params, inputs, before, reference }) => {
    let outputs: Outputs | undefined;
    for (const [index, old] of valuesOf(before(name)).entries()) {
      if (!isUnwritten(index, params, inputs)) continue;
      outputs ??= reference();
      const { value, radius } = outputs[name];
      value[index] = old;
      if (radius !== undefined) radius[index] = 0;
    }
    return outputs;
  };
}

/** Of an op whose `y` is [rows, cols]. */
export const ROWS_PAST_DISPATCH_LIMIT: Fault<{ cols: number }, unknown, { readonly y: Expected }> = {
  name: 'rows-past-65535',
  class: 'index arithmetic',
  looksLike: 'rows past the limit of 65,535 workgroups are never written',
  outputs: unwritten('y', (index, { cols }) => index >= WORKGROUP_LIMIT * cols),
};
