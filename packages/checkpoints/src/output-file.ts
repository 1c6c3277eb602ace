import { byteLength, elementCount } from '@opdiff/harness/dtype';
import { bytesOf } from '@opdiff/harness/tensor';
import type { LazyTensor } from './checkpoint.ts';

export function sizeOf({ dtype, shape }: LazyTensor): number {
  return byteLength(dtype, elementCount(shape));
}

/** A tensor's bytes, checked against what the header has already promised. */
export async function loadBytes(tensor: LazyTensor): Promise<Uint8Array> {
  const loaded = await tensor.load();
  const bytes = bytesOf(loaded);
  if (loaded.dtype === tensor.dtype && bytes.length === sizeOf(tensor)) return bytes;
  throw new Error(
    `${tensor.name} loaded ${bytes.length} bytes of ${loaded.dtype}, not ${sizeOf(tensor)} of ${tensor.dtype}`,
  );
}
