import { byteLength, elementCount } from '@opdiff/harness/dtype';
import { bytesOf } from '@opdiff/harness/tensor';
import type { LazyTensor } from './checkpoint.ts';

export function sizeOf({ dtype, shape }: LazyTensor): number {
  return byteLength(dtype, elementCount(shape));
}

/** A tensor's bytes, checked against what the header has already promised. */
export async function* piecesOf(tensor: LazyTensor): AsyncIterable<Uint8Array> {
  const loaded = await tensor.load();
  let written = 0;
  for await (const piece of 'data' in loaded ? [loaded] : loaded) {
    if (piece.dtype !== tensor.dtype) throw new Error(`${tensor.name} loaded as ${piece.dtype}, not ${tensor.dtype}`);
    written += piece.data.byteLength;
    yield bytesOf(piece);
  }
  if (written !== sizeOf(tensor)) throw new Error(`${tensor.name} loaded ${written} bytes, not ${sizeOf(tensor)}`);
}
