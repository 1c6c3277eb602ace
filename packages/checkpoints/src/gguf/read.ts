import { BLOCKS, elementCount, roundUp } from '@opdiff/harness/dtype';
import type { Checkpoint } from '../checkpoint.ts';
import { InputFile } from '../input-file.ts';
import { checkPlacement, type FileTensor, storedBytes, type TensorFile, tensorLabel, tensorSource } from '../stored.ts';
import { Cursor } from './cursor.ts';
import { DEFAULT_ALIGNMENT, MAGIC, TENSOR_TYPES, tensorTypeName } from './types.ts';

const MAX_AXES = 4;
/** llama.cpp names the parts of a split model `name-00001-of-00003.gguf`. */
const PART_NUMBER = /-\d{5}(?=-of-(\d{5})\.gguf$)/;

interface GgufHeader extends TensorFile {
  readonly metadata: Record<string, unknown>;
}

function checkPreamble(file: InputFile, cursor: Cursor): void {
  if (cursor.take(MAGIC.length).toString() !== MAGIC) {
    throw file.error(`this is not a GGUF file: it does not start with "${MAGIC}"`);
  }
  const version = cursor.u32();
  // Version 3 only added big-endian files, in which the version itself reads as a multiple of 2^24.
  if (version === 2 || version === 3) return;
  if (version === 3 * 2 ** 24) throw file.error('this GGUF file is big-endian. Convert it to little-endian');
  throw file.error(`GGUF version ${version} is not supported: opdiff reads versions 2 and 3`);
}

function readMetadata(cursor: Cursor, count: number): Record<string, unknown> {
  const metadata = new Map<string, unknown>();
  for (let index = 0; index < count; index++) {
    cursor.subject = `metadata entry ${index}`;
    const key = cursor.string();
    cursor.subject = `key ${JSON.stringify(key.slice(0, 200))}`;
    if (metadata.has(key)) throw cursor.damaged('appears twice');
    metadata.set(key, cursor.value(cursor.valueType()));
  }
  return Object.fromEntries(metadata);
}

function alignmentOf(file: InputFile, metadata: Record<string, unknown>): number {
  const alignment = metadata['general.alignment'] ?? DEFAULT_ALIGNMENT;
  if (typeof alignment === 'number' && alignment >= 1 && Number.isInteger(Math.log2(alignment))) return alignment;
  throw file.error('key "general.alignment" must be a power of two');
}

/** Its `start` and `end` count from the data area, which begins after the last descriptor. */
function readDescriptor(file: InputFile, cursor: Cursor, alignment: number): FileTensor {
  const name = cursor.string();
  cursor.subject = tensorLabel(name);
  const rank = cursor.u32();
  if (rank > MAX_AXES) throw cursor.damaged(`claims ${rank} axes`);
  const shape = Array.from({ length: rank }, () => cursor.u64()).reverse();
  if (!shape.every(Number.isSafeInteger)) throw cursor.damaged(`claims the shape [${shape.join(', ')}]`);
  const typeId = cursor.u32();
  const start = cursor.u64();
  if (start % alignment !== 0) throw cursor.damaged(`lies at offset ${start}, which is no multiple of ${alignment}`);

  const type = TENSOR_TYPES.get(typeId);
  const typeName = tensorTypeName(typeId);
  if (type === undefined) return { name, file, type, typeName, shape, start, end: start };
  const block = type === 'i64' || type === 'u32' ? 1 : BLOCKS[type].elements;
  const columns = shape.at(-1) ?? 1;
  if (columns % block !== 0) throw cursor.damaged(`has rows of ${columns}, but ${typeName} has blocks of ${block}`);
  return { name, file, type, typeName, shape, start, end: start + storedBytes(type, elementCount(shape)) };
}

function parseHeader(file: InputFile): GgufHeader {
  const cursor = new Cursor(file);
  checkPreamble(file, cursor);
  const tensorCount = cursor.count('tensors');
  const metadata = readMetadata(cursor, cursor.count('metadata entries'));
  const alignment = alignmentOf(file, metadata);
  const descriptors: FileTensor[] = [];
  for (let index = 0; index < tensorCount; index++) {
    cursor.subject = `tensor descriptor ${index}`;
    descriptors.push(readDescriptor(file, cursor, alignment));
  }
  const base = roundUp(cursor.position, alignment);
  const tensors = descriptors.map((tensor) => ({ ...tensor, start: base + tensor.start, end: base + tensor.end }));
  checkPlacement({ file, tensors });
  return { file, tensors, metadata };
}

/** All the files of the model that this file is a part of. */
export function partsOf(path: string): string[] {
  const count = Number(PART_NUMBER.exec(path)?.[1] ?? 0);
  if (count === 0) return [path];
  return Array.from({ length: count }, (_, index) => path.replace(PART_NUMBER, `-${`${index + 1}`.padStart(5, '0')}`));
}

export async function openGguf(path: string): Promise<Checkpoint> {
  const parts = partsOf(path);
  let config: Record<string, unknown> = {};
  const source = await tensorSource(path, async (files) => {
    for (const part of parts) {
      const header = await InputFile.open(part, parseHeader);
      if (files.push(header) === 1) config = header.metadata;
    }
    const needed = Number(config['split.count'] ?? 1);
    if (needed > parts.length) {
      throw files[0].file.error(`this is one of ${needed} parts, whose names must end like -00001-of-0000N.gguf`);
    }
  });
  return { ...source, format: 'gguf', path, config };
}
