/** One row of a dense matrix, or its first `length` elements. It shares the matrix's memory. */
export function rowOf(values: Float64Array, row: number, width: number, length = width): Float64Array {
  return values.subarray(row * width, row * width + length);
}

/** A [rows, width] array, from a function that gives each row. */
export function stackRows(rows: number, width: number, rowAt: (row: number) => ArrayLike<number>): Float64Array {
  const stacked = new Float64Array(rows * width);
  for (let row = 0; row < rows; row++) stacked.set(rowAt(row), row * width);
  return stacked;
}
