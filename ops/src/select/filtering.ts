/** The reference of filter_logits. */
import { type Arithmetic, type Bounded, bounded, type Tensor, valuesOf } from '@opdiff/harness/spec';
import { rowOf } from '../rows.ts';
import { type Count, SortedLogits } from './filter-counts.ts';
import type { FilterParams } from './filter-logits.ts';

/** Which logits the kernel meant to keep. One that it put far below its own value is masked, though not with −∞. */
function keptBy(got: Float64Array, row: Float64Array, temperature: number): Uint8Array {
  const kept = new Uint8Array(row.length);
  for (let column = 0; column < row.length; column++) {
    const x = row[column];
    if (x > -Infinity && got[column] >= (-2 * Math.abs(x)) / temperature - 1) kept[column] = 1;
  }
  return kept;
}

/** Whether nothing that was removed is surely larger than something that stays. */
function isConsistent(kept: Uint8Array, row: Float64Array, sorted: SortedLogits): boolean {
  let [weakest, bestRemoved] = [Infinity, -Infinity];
  for (let column = 0; column < row.length; column++) {
    if (kept[column]) weakest = Math.min(weakest, row[column]);
    else bestRemoved = Math.max(bestRemoved, row[column]);
  }
  return !(bestRemoved > weakest) || sorted.maySwap(sorted.x.indexOf(bestRemoved), sorted.x.indexOf(weakest));
}

/** The `count` largest. Of equal logits at the cut, the `favoured` come first, and then the lowest columns. */
function keepLargest(count: number, row: Float64Array, sorted: SortedLogits, favoured?: Uint8Array): Uint8Array {
  const cut = sorted.x[count - 1];
  const kept = new Uint8Array(row.length);
  for (let column = 0; column < row.length; column++) if (row[column] > cut) kept[column] = 1;
  let free = count - sorted.x.indexOf(cut);
  for (const among of favoured ? [favoured, undefined] : [undefined]) {
    for (let column = 0; column < row.length && free > 0; column++) {
      if (row[column] !== cut || kept[column] || among?.[column] === 0) continue;
      kept[column] = 1;
      free--;
    }
  }
  return kept;
}

/** What the kernel kept if that is right, and otherwise the nearest set that is. */
function nearestKept(own: Uint8Array, { least, most }: Count, row: Float64Array, sorted: SortedLogits): Uint8Array {
  const count = own.reduce((total, isKept) => total + isKept, 0);
  const allowed = Math.min(Math.max(count, least), most);
  return count === allowed && isConsistent(own, row, sorted) ? own : keepLargest(allowed, row, sorted, own);
}

/** Filters each row down to `countOf` logits. With `got`, what may go either way goes the kernel's. */
export function filtered(
  x: Tensor,
  p: FilterParams,
  arithmetic: Arithmetic,
  got?: Tensor,
  countOf = (sorted: SortedLogits, _row: Float64Array): Count => sorted.count(p),
): Bounded {
  const { rows, cols, temperature } = p;
  const [logits, gotValues] = [valuesOf(x), got && valuesOf(got)];
  const y = bounded(rows * cols);
  y.value.fill(-Infinity);
  for (let index = 0; index < rows; index++) {
    const row = rowOf(logits, index, cols);
    const sorted = new SortedLogits(row, p, arithmetic);
    const count = countOf(sorted, row);
    const kept = gotValues
      ? nearestKept(keptBy(rowOf(gotValues, index, cols), row, temperature), count, row, sorted)
      : keepLargest(count.exact, row, sorted);
    for (let column = 0; column < cols; column++) {
      if (!kept[column]) continue;
      y.value[index * cols + column] = row[column] / temperature;
      y.radius[index * cols + column] = sorted.radiusOf(row[column] / temperature);
    }
  }
  return y;
}
