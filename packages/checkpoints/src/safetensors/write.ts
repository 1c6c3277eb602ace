import { BLOCKS, byteLength, isQuant, roundUp } from '@opdiff/harness/dtype';
import { writeAtomically } from '@opdiff/harness/node/output';
import type { LazyTensor, SafetensorsFile } from '../checkpoint.ts';
import { loadBytes, sizeOf } from '../output-file.ts';
import { LENGTH_BYTES, METADATA_KEY } from './read.ts';

/** The format has no quant types, so blocks are stored as bytes, with the last axis counting bytes. */
export function layoutOf({ dtype, shape }: Pick<LazyTensor, 'dtype' | 'shape'>): {
  dtype: string | undefined;
  shape: readonly number[];
} {
  if (!isQuant(dtype)) return { dtype: BLOCKS[dtype].safetensors, shape };
  return { dtype: 'U8', shape: shape.with(-1, byteLength(dtype, shape[shape.length - 1])) };
}

function alignmentOf({ dtype }: LazyTensor): number {
  return isQuant(dtype) ? 1 : byteLength(dtype, 1);
}

function header(tensors: readonly LazyTensor[], metadata: SafetensorsFile['metadata']): Uint8Array {
  let end = 0;
  const entries = tensors.map((tensor) => {
    const start = end;
    end += sizeOf(tensor);
    return [tensor.name, { ...layoutOf(tensor), data_offsets: [start, end] }];
  });
  const json = Buffer.from(JSON.stringify({ [METADATA_KEY]: metadata, ...Object.fromEntries(entries) }));
  const padded = Buffer.alloc(LENGTH_BYTES + roundUp(json.length, 8), ' ');
  padded.writeBigUInt64LE(BigInt(padded.length - LENGTH_BYTES));
  json.copy(padded, LENGTH_BYTES);
  return padded;
}

/** Holds one tensor at a time, and replaces the file only when all of it is written. */
export function writeSafetensors(
  path: string,
  tensors: readonly LazyTensor[],
  metadata: SafetensorsFile['metadata'] = {},
): Promise<void> {
  // The format allows no gaps, so only putting wide types first keeps every tensor aligned.
  const ordered = tensors.toSorted((a, b) => alignmentOf(b) - alignmentOf(a));
  async function* pieces(): AsyncIterable<Uint8Array> {
    yield header(ordered, metadata);
    for (const tensor of ordered) yield await loadBytes(tensor);
  }
  return writeAtomically('tensors', path, pieces());
}
