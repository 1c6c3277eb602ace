import { completeParams, operandsOf } from '@opdiff/harness/case';
import { erased, type SomeOp } from '@opdiff/harness/op-spec';
import { F32_ARITHMETIC, type Precision } from '@opdiff/harness/precision';
import { tensorOfValues } from '@opdiff/harness/tensor';
import { expect } from 'vitest';

type Numbers = Record<string, number[]>;

interface Options {
  /** What a kernel gave: the result is then the nearest right answer. */
  readonly got?: Numbers;
  readonly precision?: Partial<Precision>;
}

/** An op's reference on inputs written out by hand. Float inputs are not rounded. */
export function answer(op: SomeOp, given: object, inputs: Numbers, { got, precision }: Options = {}): Numbers {
  const spec = erased(op);
  const params = completeParams(spec, { ...given });
  const tensors = (values: Numbers) =>
    Object.fromEntries(
      operandsOf(spec, params)
        .filter(({ name }) => name in values)
        .map(({ name, dtype, shape }) => [name, tensorOfValues(dtype === 'i32' ? dtype : 'f64', shape, values[name])]),
    );
  const arithmetic = { ...F32_ARITHMETIC, ...precision };
  const outputs =
    (got && spec.nearestAnswer?.(tensors(got), tensors(inputs), params, arithmetic)) ??
    spec.reference(tensors(inputs), params, arithmetic);
  return Object.fromEntries(Object.entries(outputs).map(([name, { value }]) => [name, [...value]]));
}

/** Matches these values to within float64's rounding. */
export function near(...values: number[]): unknown[] {
  return values.map((value) => expect.closeTo(value, 10));
}
