import { BLOCKS, roundUp } from '@opdiff/harness/dtype';
import { UsageError } from '@opdiff/harness/errors';
import type { LazyTensor } from '../checkpoint.ts';
import { piecesOf, sizeOf, writePieces } from '../output-file.ts';
import { tensorLabel } from '../stored.ts';
import { LENGTH_BYTES, METADATA_KEY, SAFETENSORS_TYPES } from './types.ts';

type Metadata = Readonly<Record<string, string>>;

function typeName(path: string, { name, dtype }: LazyTensor): string {
  for (const [candidate, type] of SAFETENSORS_TYPES) if (type === dtype) return candidate;
  throw new UsageError(`cannot write ${path}: safetensors has no type for ${tensorLabel(name)}, which is ${dtype}`);
}

function header(path: string, tensors: readonly LazyTensor[], metadata: Metadata): Uint8Array {
  let end = 0;
  const entries = tensors.map((tensor) => {
    const start = end;
    end += sizeOf(tensor);
    return [tensor.name, { dtype: typeName(path, tensor), shape: tensor.shape, data_offsets: [start, end] }];
  });
  const json = Buffer.from(JSON.stringify({ [METADATA_KEY]: metadata, ...Object.fromEntries(entries) }));
  const padded = Buffer.alloc(LENGTH_BYTES + roundUp(json.length, 8), ' ');
  padded.writeBigUInt64LE(BigInt(padded.length - LENGTH_BYTES));
  json.copy(padded, LENGTH_BYTES);
  return padded;
}

/** Holds one tensor at a time, and replaces the file only when all of it is written. */
export function writeSafetensors(path: string, tensors: readonly LazyTensor[], metadata: Metadata = {}): Promise<void> {
  // The format allows no gaps, so only putting wide types first keeps every tensor aligned.
  const ordered = tensors.toSorted((a, b) => BLOCKS[b.dtype].bytes - BLOCKS[a.dtype].bytes);
  async function* pieces(): AsyncIterable<Uint8Array> {
    yield header(path, ordered, metadata);
    for (const tensor of ordered) yield* piecesOf(tensor);
  }
  return writePieces(path, pieces());
}
