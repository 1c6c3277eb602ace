import type { Stream } from '@opdiff/harness/spec';

/** A length for each row: the first is over half of `most`, the second whole, the third empty, and the rest any. */
export function drawLengths(rows: number, most: number, stream: Stream): Int32Array {
  const draws = stream.fork('lengths');
  const leading = [draws.integer(0, Math.ceil(most / 2), Math.max(most - 1, 1)), most, 0];
  return Int32Array.from({ length: rows }, (_, row) => leading[row] ?? draws.integer(row, 0, most));
}
