import { BLOCKS, roundUp } from '@opdiff/harness/dtype';
import { writeAtomically } from '@opdiff/harness/node/output';
import type { GgufValue, LazyTensor } from '../checkpoint.ts';
import { loadBytes, sizeOf } from '../output-file.ts';
import { VALUE_TYPES, type ValueType } from './cursor.ts';
import { DEFAULT_ALIGNMENT, MAGIC } from './types.ts';

const VERSION = 3;
const NUMBER_ARRAYS = { u32: Uint32Array, i32: Int32Array, f32: Float32Array };

function u32(value: number): Uint8Array {
  return new Uint8Array(Uint32Array.of(value).buffer);
}

function u64(value: number): Uint8Array {
  return new Uint8Array(BigUint64Array.of(BigInt(value)).buffer);
}

function text(value: string): Uint8Array {
  const bytes = Buffer.from(value);
  return Buffer.concat([u64(bytes.length), bytes]);
}

function tag(type: ValueType): Uint8Array {
  return u32(VALUE_TYPES.indexOf(type));
}

function typedValue(entry: GgufValue): Uint8Array[] {
  if (typeof entry === 'string') return [tag('string'), text(entry)];
  if (typeof entry === 'boolean') return [tag('bool'), Uint8Array.of(entry ? 1 : 0)];
  if (!('type' in entry)) return [tag('array'), tag('string'), u64(entry.length), Buffer.concat(entry.map(text))];
  const { type, value } = entry;
  const numbers = new Uint8Array(new NUMBER_ARRAYS[type]([value].flat()).buffer);
  return typeof value === 'number' ? [tag(type), numbers] : [tag('array'), tag(type), u64(value.length), numbers];
}

function descriptors(tensors: readonly LazyTensor[]): Uint8Array[] {
  let end = 0;
  return tensors.flatMap((tensor) => {
    const { name, shape, dtype } = tensor;
    const start = roundUp(end, DEFAULT_ALIGNMENT);
    end = start + sizeOf(tensor);
    const id = BLOCKS[dtype].gguf;
    if (id === undefined) throw new Error(`GGUF has no type for ${dtype}`);
    return [text(name), u32(shape.length), ...shape.toReversed().map(u64), u32(id), u64(start)];
  });
}

function paddingAfter(length: number): Uint8Array {
  return new Uint8Array(roundUp(length, DEFAULT_ALIGNMENT) - length);
}

/** Shapes are in PyTorch order. Holds one tensor at a time, and replaces the file only when all of it is written. */
export function writeGguf(
  path: string,
  metadata: Readonly<Record<string, GgufValue>>,
  tensors: readonly LazyTensor[],
): Promise<void> {
  const entries = Object.entries(metadata);
  const header = Buffer.concat([
    Buffer.from(MAGIC),
    u32(VERSION),
    u64(tensors.length),
    u64(entries.length),
    ...entries.flatMap(([key, value]) => [text(key), ...typedValue(value)]),
    ...descriptors(tensors),
  ]);
  async function* pieces(): AsyncIterable<Uint8Array> {
    yield header;
    yield paddingAfter(header.length);
    for (const tensor of tensors) {
      yield await loadBytes(tensor);
      yield paddingAfter(sizeOf(tensor));
    }
  }
  return writeAtomically('the model', path, pieces());
}
