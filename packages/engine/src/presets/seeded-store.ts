import { BLOCKS, type DType, WEIGHT_TYPES, type WeightType } from '@opdiff/harness/dtype';
import type { Stream } from '@opdiff/harness/random';
import { integers, type Source, uniform } from '@opdiff/harness/sources';
import { type Tensor, zeroTensor } from '@opdiff/harness/tensor';
import { MATRIX } from '@opdiff/ops/blocks/parts';
import type { ModelConfig } from '../config/config.ts';
import type { TensorRequest, TensorStore } from '../weights/store.ts';

/** `q4_k_m` is llama.cpp's mix of q4_k and q6_k. */
export const WEIGHT_FORMATS = [...WEIGHT_TYPES, 'q4_k_m'] as const;
export type WeightFormat = (typeof WEIGHT_FORMATS)[number];

const SMALL_TENSORS = { scale: uniform(0.7, 1.3), shift: uniform(-0.5, 0.5), negative: uniform(-1.5, -0.2) };
/** Matrices that decide a route or a mix, which quantizers leave alone. */
const KEPT_IN_F32 = /(_fn|(ffn|mlp|feed_forward)\.gate\.weight|shared_expert_gate\.weight)$/;
const SENSITIVE = /(v_proj|in_proj_qkv|down_proj|w2)\.weight$/;

export function blockOf(format: WeightFormat): number {
  return BLOCKS[format === 'q4_k_m' ? 'q4_k' : format].elements;
}

/** Q6_K for the output matrix, and for sensitive ones in the outer eighths of the layers and every third between. */
function mixedType(name: string, { layers: { length: layers }, tied }: ModelConfig): WeightType {
  const inLayer = /layers\.(\d+)\./.exec(name);
  if (inLayer === null) return tied || name.includes('head') ? 'q6_k' : 'q4_k';
  const layer = Number(inLayer[1]);
  const eighth = Math.floor(layers / 8);
  const favoured = layer < eighth || layer >= Math.floor((7 * layers) / 8) || (layer - eighth) % 3 === 2;
  return favoured && SENSITIVE.test(name) ? 'q6_k' : 'q4_k';
}

function recipeOf({ name, purpose }: TensorRequest, matrixType: WeightType): { dtype: DType; source: Source } {
  if (typeof purpose === 'object') return { dtype: 'i32', source: integers(0, purpose.indicesBelow - 1) };
  if (purpose !== 'matrix') return { dtype: 'f32', source: SMALL_TENSORS[purpose] };
  return { dtype: KEPT_IN_F32.test(name) ? 'f32' : matrixType, source: MATRIX };
}

/** Makes up whatever tensor is asked for. Its bytes depend on the stream and its name alone. */
export function seededStore(stream: Stream, format: WeightFormat, config: ModelConfig): TensorStore {
  return (request) => {
    const { name, shape } = request;
    const { dtype, source } = recipeOf(request, format === 'q4_k_m' ? mixedType(name, config) : format);
    const read = async (): Promise<Tensor> => {
      const tensor = zeroTensor(dtype, shape);
      source(tensor, stream.fork(name));
      return tensor;
    };
    return { dtype, label: `tensor "${name}"`, read };
  };
}
