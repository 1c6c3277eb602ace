import { constants } from 'node:buffer';
import { BLOCKS, byteLength, FORMATS, type HostType } from '@opdiff/harness/dtype';
import { UsageError } from '@opdiff/harness/errors';
import { type Tensor, tensorOfBytes } from '@opdiff/harness/tensor';
import type { TensorInfo, TensorSource } from './checkpoint.ts';
import type { InputFile } from './input-file.ts';

/** Files also hold wider integers, which are read as i32. */
export type StoredType = HostType | 'i64' | 'u32';

/** Our formats, by what one kind of file calls them. */
export function typesBy(name: 'gguf' | 'safetensors'): Map<unknown, StoredType> {
  const types = Object.keys(FORMATS) as HostType[];
  return new Map(types.filter((type) => name in FORMATS[type]).map((type) => [BLOCKS[type][name], type]));
}

/** Where a tensor's bytes lie. */
export interface FileTensor {
  readonly name: string;
  readonly file: InputFile;
  /** `undefined` for a type that cannot be read. */
  readonly type: StoredType | undefined;
  /** As the format calls it. */
  readonly typeName: string;
  readonly shape: readonly number[];
  readonly start: number;
  readonly end: number;
}

/** The tensors of one open file. */
export interface TensorFile {
  readonly file: InputFile;
  readonly tensors: readonly FileTensor[];
}

export function tensorLabel(name: string): string {
  return `tensor ${JSON.stringify(name.slice(0, 200))}`;
}

export function storedBytes(type: StoredType, elements: number): number {
  if (type === 'i64') return elements * 8;
  return byteLength(type === 'u32' ? 'i32' : type, elements);
}

/** Checks what a header claims against the file, so that no later read can be larger than the file. */
export function checkPlacement({ file, tensors }: TensorFile): void {
  let previous: FileTensor | undefined;
  for (const tensor of tensors.toSorted((a, b) => a.start - b.start)) {
    if (tensor.end > file.size) throw file.truncated(tensorLabel(tensor.name), tensor.end);
    if (tensor.end === tensor.start) continue;
    if (previous !== undefined && tensor.start < previous.end) {
      throw file.error(`${tensorLabel(tensor.name)} overlaps ${tensorLabel(previous.name)}: the header is damaged`);
    }
    previous = tensor;
  }
}

function readableType({ name, file, type, typeName }: FileTensor): StoredType {
  if (type !== undefined) return type;
  const advice = 'Convert the file to a type that opdiff reads, such as F32, F16 or BF16';
  throw file.error(`${tensorLabel(name)} has the unsupported type ${typeName}. ${advice}`);
}

function infoOf(tensor: FileTensor): TensorInfo {
  const type = readableType(tensor);
  return { dtype: type === 'i64' || type === 'u32' ? 'i32' : type, shape: tensor.shape, file: tensor.file.path };
}

function narrowed({ name, file }: FileTensor, values: BigInt64Array | Uint32Array): Int32Array {
  return Int32Array.from({ length: values.length }, (_, index) => {
    const value = Number(values[index]);
    if ((value | 0) === value) return value;
    throw file.error(`${tensorLabel(name)} holds ${values[index]} at element ${index}, which does not fit in an i32`);
  });
}

async function readBytes(tensor: FileTensor): Promise<Uint8Array> {
  const label = tensorLabel(tensor.name);
  const length = tensor.end - tensor.start;
  if (length > constants.MAX_LENGTH) {
    throw tensor.file.error(`${label} takes ${length} bytes, more than Node ${process.version} holds in one array`);
  }
  return tensor.file.read(label, tensor.start, length);
}

async function readTensor(tensor: FileTensor): Promise<Tensor> {
  const type = readableType(tensor);
  const { shape } = tensor;
  const bytes = await readBytes(tensor);
  if (type === 'i64') return { dtype: 'i32', shape, data: narrowed(tensor, new BigInt64Array(bytes.buffer)) };
  if (type === 'u32') return { dtype: 'i32', shape, data: narrowed(tensor, new Uint32Array(bytes.buffer)) };
  return tensorOfBytes(type, shape, bytes);
}

function rowsOf(tensor: FileTensor, first: number, count: number): FileTensor {
  const cols = tensor.shape[tensor.shape.length - 1];
  const rowBytes = storedBytes(readableType(tensor), cols);
  const start = tensor.start + first * rowBytes;
  return { ...tensor, shape: [count, cols], start, end: start + count * rowBytes };
}

async function closeAll(files: readonly TensorFile[]): Promise<void> {
  await Promise.all(files.map(({ file }) => file.close()));
}

function byName(files: readonly TensorFile[]): Map<string, FileTensor> {
  const all = new Map<string, FileTensor>();
  for (const tensor of files.flatMap(({ tensors }) => tensors)) {
    const twin = all.get(tensor.name);
    if (twin !== undefined) throw tensor.file.error(`${tensorLabel(tensor.name)} is in ${twin.file.path} already`);
    all.set(tensor.name, tensor);
  }
  return all;
}

/** One source over the files that `openFiles` adds. If anything throws, none of them stays open. */
export async function tensorSource(
  path: string,
  openFiles: (files: TensorFile[]) => Promise<void>,
): Promise<TensorSource> {
  const files: TensorFile[] = [];
  let tensors: Map<string, FileTensor>;
  try {
    await openFiles(files);
    tensors = byName(files);
  } catch (error) {
    await closeAll(files);
    throw error;
  }
  const present = (name: string): FileTensor => {
    const tensor = tensors.get(name);
    if (tensor === undefined) throw new UsageError(`${path}: ${tensorLabel(name)} is missing`);
    return tensor;
  };
  return {
    names: () => [...tensors.keys()],
    describe(name) {
      const tensor = tensors.get(name);
      return tensor && infoOf(tensor);
    },
    read: async (name) => readTensor(present(name)),
    readRows: async (name, first, count) => readTensor(rowsOf(present(name), first, count)),
    describeRaw(name) {
      const tensor = tensors.get(name);
      return tensor && { type: tensor.typeName, shape: tensor.shape, file: tensor.file.path };
    },
    readRaw: async (name) => readBytes(present(name)),
    close: () => closeAll(files),
  };
}
