/** For tests that hold a reference to values worked out by hand. */
import { completeParams, operandsOf, type SomeParams } from '@opdiff/harness/case';
import type { Precision, SomeOp, Tensors } from '@opdiff/harness/spec';
import { elementCount, erased, F32_ARITHMETIC, tensorOfValues } from '@opdiff/harness/spec';
import { expect } from 'vitest';

type Lists = Readonly<Record<string, readonly number[]>>;

interface Options {
  /** What a kernel gave: the result is then the nearest right answer. */
  readonly got?: Lists;
  readonly precision?: Partial<Precision>;
}

/** The reference's values, for inputs that are taken as they are, in f64. */
export function referenceOf(op: SomeOp, given: SomeParams, inputs: Lists, { got, precision }: Options = {}): Lists {
  const spec = erased(op);
  const params = completeParams(spec, given);
  const tensorsOf = (lists: Lists): Tensors => {
    const operands = operandsOf(spec, params).filter(({ name }) => name in lists);
    const tensors = operands.map(({ name, dtype, shape }) => {
      expect(lists[name], name).toHaveLength(elementCount(shape));
      return [name, tensorOfValues(dtype === 'i32' ? dtype : 'f64', shape, lists[name])];
    });
    return Object.fromEntries(tensors);
  };
  const arithmetic = { ...F32_ARITHMETIC, ...precision };
  const outputs =
    (got && spec.nearestAnswer?.(tensorsOf(got), tensorsOf(inputs), params, arithmetic)) ??
    spec.reference(tensorsOf(inputs), params, arithmetic);
  return Object.fromEntries(Object.entries(outputs).map(([name, { value }]) => [name, [...value]]));
}

/** Equal to these, but for the rounding of f64. */
export function closeTo(values: readonly number[]): unknown[] {
  return values.map((value) => expect.closeTo(value, 12));
}
