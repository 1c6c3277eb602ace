import type { HostType } from '@opdiff/harness/dtype';
import type { Tensor } from '@opdiff/harness/tensor';

export interface TensorInfo {
  /** The type that `read` gives: other integer types are narrowed to `i32`. */
  readonly dtype: HostType;
  /** In PyTorch order, whatever the format. */
  readonly shape: readonly number[];
  readonly file: string;
}

/** A tensor as its file describes it, whatever its type. */
export interface RawInfo extends Omit<TensorInfo, 'dtype'> {
  /** As the format calls it, such as `U8`. */
  readonly type: string;
}

/** Named tensors that stay on disk until they are read. */
export interface TensorSource {
  names(): string[];
  /** `undefined` if there is no such tensor. Throws a `UsageError` if it has a type that cannot be read. */
  describe(name: string): TensorInfo | undefined;
  /** Reads from disk on every call, and keeps nothing. */
  read(name: string): Promise<Tensor>;
  /** For bytes whose meaning only the config tells, such as packed codes. */
  describeRaw(name: string): RawInfo | undefined;
  readRaw(name: string): Promise<Uint8Array>;
  /** Some rows of a tensor, as a matrix. All axes but the last count as rows. */
  readRows(name: string, first: number, count: number): Promise<Tensor>;
  close(): Promise<void>;
}

export interface Checkpoint extends TensorSource {
  readonly format: 'huggingface' | 'gguf';
  /** The folder of a Hugging Face checkpoint, or the GGUF file. */
  readonly path: string;
  /** config.json as parsed, or the GGUF metadata by key. */
  readonly config: Readonly<Record<string, unknown>>;
  /** The hf_quant_config.json in which ModelOpt says how it packed the weights. Read only where config.json does not say. */
  readonly modelOptConfig?: Readonly<Record<string, unknown>>;
}

export interface SafetensorsFile extends TensorSource {
  readonly metadata: Readonly<Record<string, string>>;
}

/** A tensor to write, made only when its turn comes. */
export interface LazyTensor {
  readonly name: string;
  readonly dtype: HostType;
  readonly shape: readonly number[];
  load(): Tensor | Promise<Tensor>;
}

/** A GGUF metadata value to write. Numbers state their type, because llama.cpp refuses a key of another type. */
export type GgufValue =
  | string
  | boolean
  | readonly string[]
  | { readonly type: 'u32' | 'i32' | 'f32'; readonly value: number | readonly number[] };
