/** What the ops that only move data have in common. */
import type { Expected, Source, Tensor } from '@opdiff/harness/spec';
import { constant, elementCount, elements, exact, FORMATS, readValues, UNUSED, valuesOf } from '@opdiff/harness/spec';

export const EXACT = 'bit for bit; where the target type is narrower, either neighbour';

/** Uniform in ±limit, but never subnormal in f16: a device may flush those when it converts. */
function movable(limit: number): Source {
  return elements((index, stream) => {
    const value = stream.uniform(index, -limit, limit);
    return Math.abs(value) < FORMATS.f16.smallestNormal ? limit : value;
  });
}

/** Old and new values have different ranges, so that a wrong element shows which of them it is. */
export const OLD_VALUES = movable(1);
export const NEW_VALUES = movable(2);
/** A target that was never written. A kernel that blends old and new by a mask lets its NaN through. */
export const POISON = constant(UNUSED);

/** `target` with each row of `rows` put in the row that `placeOf` gives. A place below 0 is none. */
export function withRows(target: Tensor, rows: Tensor, placeOf: (row: number) => number): Expected {
  const length = rows.shape.at(-1) ?? 1;
  const result = readValues(target, 0, new Float64Array(elementCount(target.shape)));
  const values = valuesOf(rows);
  for (let row = 0; row * length < values.length; row++) {
    const start = placeOf(row) * length;
    if (start >= 0 && start < result.length) result.set(values.subarray(row * length, (row + 1) * length), start);
  }
  return exact(result);
}
