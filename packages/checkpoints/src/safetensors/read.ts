import { elementCount } from '@opdiff/harness/dtype';
import { isRecord } from '@opdiff/harness/file-text';
import type { SafetensorsFile } from '../checkpoint.ts';
import { InputFile } from '../input-file.ts';
import { readObject } from '../json.ts';
import {
  checkPlacement,
  type FileTensor,
  storedBytes,
  type TensorFile,
  tensorLabel,
  tensorSource,
  typesBy,
} from '../stored.ts';

/** The header's length comes first, as a u64. */
export const LENGTH_BYTES = 8;
export const METADATA_KEY = '__metadata__';
const TENSOR_TYPES = typesBy('safetensors').set('U32', 'u32').set('I64', 'i64');
/** They have no values of their own, and are only read raw. */
const BYTE_TYPES = ['U8', 'I8'];

interface SafetensorsHeader extends TensorFile {
  readonly metadata: Record<string, string>;
}

function isSizeList(value: unknown): value is number[] {
  return Array.isArray(value) && value.every((size) => Number.isSafeInteger(size) && size >= 0);
}

function storedTensor(file: InputFile, dataStart: number, name: string, entry: unknown): FileTensor {
  const label = tensorLabel(name);
  const { dtype, shape, data_offsets: offsets } = isRecord(entry) ? entry : ({} as Record<string, unknown>);
  if (typeof dtype !== 'string') throw file.error(`${label} has no "dtype"`);
  if (!isSizeList(shape)) throw file.error(`${label} has no valid "shape"`);
  if (!isSizeList(offsets) || offsets.length !== 2 || offsets[0] > offsets[1]) {
    throw file.error(`${label} has no valid "data_offsets"`);
  }
  const type = TENSOR_TYPES.get(dtype);
  const held = offsets[1] - offsets[0];
  const untyped = BYTE_TYPES.includes(dtype) ? elementCount(shape) : held;
  const needed = type === undefined ? untyped : storedBytes(type, elementCount(shape));
  if (needed !== held) {
    throw file.error(
      `${label} is ${dtype} [${shape.join(', ')}], which takes ${needed} bytes, but it is given ${held}`,
    );
  }
  return { name, file, type, typeName: dtype, shape, start: dataStart + offsets[0], end: dataStart + offsets[1] };
}

function headerLength(file: InputFile): number {
  const start = file.peek(0, LENGTH_BYTES + 1);
  if (start.length <= LENGTH_BYTES) throw file.truncated('the shortest header', LENGTH_BYTES + '{}'.length);
  if (!/[{\s]/.test(String.fromCharCode(start[LENGTH_BYTES]))) {
    throw file.error('this is not a safetensors file: it does not start with a JSON header');
  }
  const length = Number(start.readBigUInt64LE());
  if (LENGTH_BYTES + length > file.size) throw file.truncated('the header', LENGTH_BYTES + length);
  return length;
}

function metadataOf(file: InputFile, value: unknown): Record<string, string> {
  if (value === undefined || value === null) return {};
  if (isRecord(value) && Object.values(value).every((text) => typeof text === 'string')) {
    return value as Record<string, string>;
  }
  throw file.error(`"${METADATA_KEY}" must map names to strings`);
}

export function readSafetensorsHeader(path: string): Promise<SafetensorsHeader> {
  return InputFile.open(path, async (file) => {
    const length = headerLength(file);
    const { [METADATA_KEY]: metadata, ...entries } = await readObject(file, 'the header', LENGTH_BYTES, length);
    const dataStart = LENGTH_BYTES + length;
    const tensors = Object.entries(entries).map(([name, entry]) => storedTensor(file, dataStart, name, entry));
    checkPlacement({ file, tensors });
    return { file, tensors, metadata: metadataOf(file, metadata) };
  });
}

export async function openSafetensors(path: string): Promise<SafetensorsFile> {
  const header = await readSafetensorsHeader(path);
  const source = await tensorSource(path, async (files) => void files.push(header));
  return { ...source, metadata: header.metadata };
}
