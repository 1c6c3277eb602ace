/** For tests that hold a reference to values worked out by hand. */
import { completeParams, operandsOf, type SomeParams } from '@opdiff/harness/case';
import { elementCount } from '@opdiff/harness/dtype';
import { erased, type SomeOp } from '@opdiff/harness/op-spec';
import { F32_ARITHMETIC } from '@opdiff/harness/precision';
import { tensorOfValues } from '@opdiff/harness/tensor';
import { expect } from 'vitest';

type Lists = Readonly<Record<string, readonly number[]>>;

/** The reference's values, for inputs that are taken as they are, in f64. */
export function referenceOf(op: SomeOp, given: SomeParams, inputs: Lists): Lists {
  const spec = erased(op);
  const params = completeParams(spec, given);
  const operands = operandsOf(spec, params).filter(({ access }) => access !== 'write');
  const tensors = operands.map(({ name, dtype, shape }) => {
    expect(inputs[name], name).toHaveLength(elementCount(shape));
    return [name, tensorOfValues(dtype === 'i32' ? dtype : 'f64', shape, inputs[name])];
  });
  const outputs = spec.reference(Object.fromEntries(tensors), params, F32_ARITHMETIC);
  return Object.fromEntries(Object.entries(outputs).map(([name, { value }]) => [name, [...value]]));
}

/** Equal to these, but for the rounding of f64. */
export function closeTo(values: readonly number[]): unknown[] {
  return values.map((value) => expect.closeTo(value, 12));
}
