/** What the three writes into a KV cache have in common. */
import type { Arithmetic, Expected, ParamsOf, Tensor } from '@opdiff/harness/spec';
import {
  ANY_CACHE_TYPE,
  bytesOf,
  CONVENTIONS,
  elementCount,
  isEncodable,
  roundUp,
  rowLength,
  size,
  valuesOf,
  zeroTensor,
} from '@opdiff/harness/spec';
import { Leeway } from './leeway.ts';
import { EXACT, withRows } from './moved.ts';
import { isQuantized, QUANTIZERS, type Quantizer, toBlocks, toCodes } from './quantizer.ts';
import { Tiling } from './tiling.ts';

export const KV_PARAMS = {
  kv_heads: size('key and value heads', { default: 2, drawUpTo: 9, typical: [2, 8] }),
  head_dim: size('elements of a head', { default: 64, drawUpTo: 260, typical: [64, 128, 256] }),
  cache_len: size('positions already in the cache', { default: 5, min: 0, drawUpTo: 70, varying: true }),
  new_tokens: size('positions to write', { default: 3, drawUpTo: 35, typical: [1] }),
  cache_type: ANY_CACHE_TYPE,
  act_type: CONVENTIONS.act_type,
  strided: CONVENTIONS.strided,
};
export type KvParams = ParamsOf<typeof KV_PARAMS>;

export const HOW_QUANTIZED =
  'A q8_0 or q4_0 row is made as by `quantize`. An FP8 key is fp8(clamp(x / k_scale, ±the largest code)), and a value takes v_scale';
export const KV_BOUND = `${EXACT}. In a quantized cache, new rows are judged as in \`quantize\``;

const hasScales = ({ cache_type }: KvParams): boolean => isQuantized(cache_type) && !isEncodable(cache_type);
const SCALE = { access: 'read', type: 'f32', shape: () => ({ one: 1 }), present: hasScales } as const;
export const KV_SCALES = { k_scale: SCALE, v_scale: SCALE };

export type Caches<Value> = Readonly<Record<'cache_k' | 'cache_v', Value>>;
export type KvInputs<Value = Tensor> = Caches<Value> &
  Readonly<Record<'new_k' | 'new_v', Value> & Partial<Record<'k_scale' | 'v_scale', Value>>>;

export function repairedHead({ head_dim, cache_type }: KvParams): { head_dim?: number } {
  return isEncodable(cache_type) && head_dim % 32 !== 0 ? { head_dim: roundUp(head_dim, 32) } : {};
}

/** One call. A fault's context is one too. */
interface Write {
  readonly inputs: KvInputs;
  readonly params: KvParams;
  readonly arithmetic: Arithmetic;
  /** A kernel's outputs, whose choices at ties are followed. */
  readonly got?: Partial<Caches<Tensor>>;
}

/** The row of a cache that takes this row of `new_k` or `new_v`. A place below 0 is none. */
export type PlaceOf = (row: number) => number;

/** What a cache holds in the places of the new rows. */
function rowsIn(cache: Tensor, shape: readonly number[], placeOf: PlaceOf): Tensor {
  const rows = zeroTensor(cache.dtype, shape);
  const [from, to] = [bytesOf(cache), bytesOf(rows)];
  const count = elementCount(shape) / rowLength(shape);
  const length = to.length / count;
  for (let row = 0; row < count; row++) {
    const start = placeOf(row) * length;
    if (start >= 0) to.set(from.subarray(start, start + length), row * length);
  }
  return rows;
}

/** Both caches, with each new row in its place. */
export function written(write: Write, placeOf: PlaceOf, quantizer?: Quantizer): Caches<Expected> {
  const { inputs, params, arithmetic, got } = write;
  const { cache_type, act_type } = params;
  const stored = (rows: Tensor, scale: Tensor | undefined, theirs: Tensor | undefined): Tensor => {
    if (!isQuantized(cache_type)) return rows;
    const x = valuesOf(rows);
    const tiling = Tiling.runs(x.length, isEncodable(cache_type) ? 32 : x.length);
    const job = { x, tiling, quantizer: quantizer ?? QUANTIZERS[cache_type], leeway: new Leeway(arithmetic, act_type) };
    const given = theirs && rowsIn(theirs, rows.shape, placeOf);
    const data = isEncodable(cache_type)
      ? toBlocks(job, cache_type, given)
      : toCodes(job, valuesOf(scale as Tensor)[0], given);
    return { dtype: 'f64', shape: rows.shape, data };
  };
  return {
    cache_k: withRows(inputs.cache_k, stored(inputs.new_k, inputs.k_scale, got?.cache_k), placeOf),
    cache_v: withRows(inputs.cache_v, stored(inputs.new_v, inputs.v_scale, got?.cache_v), placeOf),
  };
}
