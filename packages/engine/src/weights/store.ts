import type { HostType } from '@opdiff/harness/dtype';
import type { ScaleName } from '@opdiff/harness/quant/scaled-formats';
import type { Tensor } from '@opdiff/harness/tensor';

/** What a tensor is for: a `scale` lies around 1, a `shift` around 0, and `indices` count up to their limit. */
export type Purpose = 'matrix' | 'scale' | 'shift' | 'negative' | { readonly indicesBelow: number };

/** A tensor that a model asks for, by its Hugging Face name and shape. */
export interface TensorRequest {
  readonly name: string;
  readonly shape: readonly number[];
  readonly purpose: Purpose;
  /** It is a scale tensor of a matrix that was found packed. The store knows its name in the file. */
  readonly scaleOf?: { readonly matrix: TensorRequest; readonly scale: ScaleName };
}

export interface StoredTensor {
  readonly dtype: HostType;
  /** File and name, for errors. */
  readonly label: string;
  /** Reads or draws it anew on every call. */
  read(): Promise<Tensor>;
}

/**
 * Where a model's tensors come from: a checkpoint, or a seed. It throws a `UsageError` if the tensor is missing or is
 * not as requested.
 */
export type TensorStore = (request: TensorRequest) => StoredTensor;
