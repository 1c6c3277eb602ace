import type { QuantType } from '../dtype.ts';

/** Decodes `out.length` elements, a whole number of blocks, from the block that starts at byte `start`. */
export function decodeBlocks(dtype: QuantType, _bytes: Uint8Array, _start: number, _out: Float64Array): void {
  throw new Error(`cannot decode ${dtype}`);
}
