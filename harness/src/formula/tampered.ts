/** Steps that only known faults take. */
import { U } from '../bounds/units.ts';
import { bounded, type Expected } from '../expected.ts';
import { lastOf } from './step.ts';
import { FormulaTensor } from './tensor.ts';

/** The tensor with each row changed in place. `others` are the same row of more tensors. Radii grow with the values. */
export function tampered(
  tensor: FormulaTensor,
  change: (row: Float64Array, ...others: Float64Array[]) => unknown,
  ...others: FormulaTensor[]
): FormulaTensor {
  const args = [tensor, ...others].map(({ step }) => step);
  const { shape, axes } = tensor.step;
  const changeAll = (right: Expected, ...rest: Expected[]): Expected => {
    const { value, radius } = bounded(right.value.length);
    value.set(right.value);
    const rows = value.length / lastOf(args[0]);
    const rowOf = (values: Float64Array, row: number): Float64Array =>
      values.subarray((row * values.length) / rows, ((row + 1) * values.length) / rows);
    for (let row = 0; row < rows; row++) change(rowOf(value, row), ...rest.map((other) => rowOf(other.value, row)));
    if (right.radius === undefined) return { value };
    for (let i = 0; i < value.length; i++) {
      const growth = Math.abs(value[i] / right.value[i]);
      if (Number.isFinite(value[i]))
        radius[i] = right.radius[i] * (growth > 1 && growth < Infinity ? growth : 1) + U * Math.abs(value[i]);
    }
    return { value, radius };
  };
  return new FormulaTensor({ kind: 'tampered', change: changeAll, args, shape, axes, isInteger: false });
}
