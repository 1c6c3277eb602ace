// The runtime's two attention operators, each on a cache with room to spare.
import { Tensor } from 'onnxruntime-web';
import { swapAxes } from './layout.ts';
import { floats, longs, numbersOf, operator } from './operator.ts';

interface Operands {
  readonly q: Float32Array;
  readonly cache_k: Float32Array;
  readonly cache_v: Float32Array;
  readonly sinks?: Float32Array;
  readonly y: Float32Array;
}
type Size = 'tokens' | 'heads' | 'kv_heads' | 'head_dim' | 'capacity' | 'cache_len' | 'window';
type Params = Readonly<Record<Size | 'scale', number>>;

function cachesOf({ cache_k, cache_v }: Operands, { kv_heads, capacity, head_dim }: Params): Tensor[] {
  return [cache_k, cache_v].map((cache) => floats(cache, [1, kv_heads, capacity, head_dim]));
}

export async function groupQueryAttention(operands: Operands, params: Params): Promise<void> {
  const { q, cache_k, cache_v, sinks, y } = operands;
  const { tokens, heads, kv_heads, head_dim, capacity, cache_len, window, scale } = params;
  const total = cache_len + tokens;
  const width = kv_heads * head_dim;
  // The operator appends the new tokens itself, so it gets their keys and values a second time.
  const appended = [cache_k, cache_v].map((cache) => {
    const byPosition = swapAxes(cache, kv_heads, capacity, head_dim);
    return floats(byPosition.subarray(cache_len * width, total * width), [1, tokens, width]);
  });
  const lengths = [new Tensor('int32', [total - 1], [1]), new Tensor('int32', [total], [])];
  const ropeAndBias = [undefined, undefined, undefined, undefined];
  const query = floats(q, [1, tokens, heads * head_dim]);
  const [result] = await operator('com.microsoft.GroupQueryAttention', {
    inputs: [
      query,
      ...appended,
      ...cachesOf(operands, params),
      ...lengths,
      ...ropeAndBias,
      sinks && floats(sinks, [heads]),
    ],
    attributes: {
      num_heads: BigInt(heads),
      kv_num_heads: BigInt(kv_heads),
      local_window_size: BigInt(window || -1),
      scale,
    },
    outputs: 3,
  });
  y.set(numbersOf(result));
}

export async function standardAttention(operands: Operands, params: Params): Promise<void> {
  const { tokens, heads, head_dim, cache_len, scale } = params;
  const query = floats(swapAxes(operands.q, tokens, heads, head_dim), [1, heads, tokens, head_dim]);
  const maskAndPast = [undefined, undefined, undefined];
  const [result] = await operator('Attention', {
    inputs: [query, ...cachesOf(operands, params), ...maskAndPast, longs([cache_len + tokens])],
    attributes: { is_causal: 1n, scale },
  });
  operands.y.set(swapAxes(numbersOf(result), heads, tokens, head_dim));
}
