/** Whether a dot product comes out the same in every order, judged from its data. */
import { FORMATS } from '../dtype.ts';
import { ulp } from '../float.ts';
import { formatOf, type Precision } from '../precision.ts';
import type { InputVector, WeightRow } from './dot-factors.ts';
import { isHeldBy } from './units.ts';

/**
 * No partial sum is larger than `reach`. If every product is a multiple of the accumulator's spacing there, so is
 * every partial sum, and no addition rounds or truncates. Inputs that are no probe fail at their first product.
 */
export function isExact(row: WeightRow, vector: InputVector, reach: number, precision: Precision): boolean {
  const spacing = Math.max(ulp(precision.accumulate, reach), FORMATS[precision.accumulate].smallestNormal);
  const format = formatOf(precision, 'weights');
  for (let i = 0; i < vector.values.length; i++) {
    const x = vector.values[i];
    const w = row.values[i];
    const offset = row.offsetAt(i);
    if (x === 0 || (w === 0 && offset === 0)) continue;
    if (!Number.isInteger((w * x) / spacing) || !Number.isInteger((offset * x) / spacing)) return false;
    if (!isHeldBy(precision.operands, x) || !isHeldBy(format, w) || vector.q8Errors?.[i]) return false;
    if (!isHeldBy(precision.operands, w * x)) return false;
    if (offset !== 0 && !(isHeldBy(format, offset) && isHeldBy(format, w - offset))) return false;
  }
  return true;
}

/** The products that are not zero, in the form with offsets too. Adding a zero never rounds. */
export function countTerms(row: WeightRow, vector: InputVector): number {
  if (row.sizes.nonzeros === row.values.length) return vector.sizes.nonzeros;
  let count = 0;
  for (let i = 0; i < vector.values.length; i++) if (vector.values[i] !== 0 && row.sizeAt(i) !== 0) count++;
  return count;
}
