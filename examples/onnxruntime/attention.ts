// The runtime's two attention operators, each on a cache with room to spare.
import { Tensor } from 'onnxruntime-web';
import { swapAxes } from './layout.ts';
import { floats, longs, numbersOf, operator } from './operator.ts';

interface Operands {
  readonly q: Float32Array;
  readonly cache_k: Float32Array;
  readonly cache_v: Float32Array;
  readonly sinks?: Float32Array;
  readonly mask?: Float32Array;
  readonly y: Float32Array;
}
type Size = 'tokens' | 'heads' | 'kv_heads' | 'head_dim' | 'capacity' | 'cache_len' | 'window';
type Params = Readonly<Record<Size | 'scale' | 'softcap', number> & Record<'causal' | 'has_softcap', boolean>>;

function cachesOf({ cache_k, cache_v }: Operands, { kv_heads, capacity }: Params): Tensor[] {
  return [cache_k, cache_v].map((cache) => floats(cache, [1, kv_heads, capacity, cache.length / kv_heads / capacity]));
}

/** `Attention` takes a column for each row of the cache. */
function maskOf({ mask }: Operands, { tokens, cache_len, capacity }: Params): Tensor | undefined {
  if (!mask) return undefined;
  const total = cache_len + tokens;
  const padded = new Float32Array(tokens * capacity);
  for (let t = 0; t < tokens; t++) padded.set(mask.subarray(t * total, (t + 1) * total), t * capacity);
  return floats(padded, [1, 1, tokens, capacity]);
}

function scoring({ scale, has_softcap, softcap }: Params): Record<string, number> {
  return { scale, softcap: has_softcap ? softcap : 0 };
}

export async function groupQueryAttention(operands: Operands, params: Params): Promise<void> {
  const { q, cache_k, cache_v, sinks, mask, y } = operands;
  const { tokens, heads, kv_heads, head_dim, capacity, cache_len, window } = params;
  const total = cache_len + tokens;
  const width = kv_heads * head_dim;
  // The operator appends the new tokens itself, so it gets their keys and values a second time.
  const appended = [cache_k, cache_v].map((cache) => {
    const byPosition = swapAxes(cache, kv_heads, capacity, head_dim);
    return floats(byPosition.subarray(cache_len * width, total * width), [1, tokens, width]);
  });
  const lengths = [new Tensor('int32', [total - 1], [1]), new Tensor('int32', [total], [])];
  const rope = [undefined, undefined, undefined];
  const query = floats(q, [1, tokens, heads * head_dim]);
  const [result] = await operator('com.microsoft.GroupQueryAttention', {
    inputs: [
      query,
      ...appended,
      ...cachesOf(operands, params),
      ...lengths,
      ...rope,
      mask && floats(mask, [1, 1, tokens, total]),
      sinks && floats(sinks, [heads]),
    ],
    attributes: {
      num_heads: BigInt(heads),
      kv_num_heads: BigInt(kv_heads),
      local_window_size: BigInt(window || -1),
      ...scoring(params),
    },
    outputs: 3,
  });
  y.set(numbersOf(result));
}

export async function standardAttention(operands: Operands, params: Params): Promise<void> {
  const { tokens, heads, head_dim, cache_len, causal } = params;
  const query = floats(swapAxes(operands.q, tokens, heads, head_dim), [1, heads, tokens, head_dim]);
  const maskAndPast = [maskOf(operands, params), undefined, undefined];
  const [result] = await operator('Attention', {
    inputs: [query, ...cachesOf(operands, params), ...maskAndPast, longs([cache_len + tokens])],
    attributes: { is_causal: BigInt(causal), ...scoring(params) },
  });
  operands.y.set(swapAxes(numbersOf(result), heads, tokens, operands.y.length / heads / tokens));
}
