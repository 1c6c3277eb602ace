/** The token slot of a paged cache that holds a position. */
export function slotOf(blockTable: Int32Array, blockSize: number, position: number): number {
  return blockTable[Math.floor(position / blockSize)] * blockSize + (position % blockSize);
}
