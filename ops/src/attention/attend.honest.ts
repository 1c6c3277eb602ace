/** The attentions as kernels compute them: where each finds what a query reads. */
import { on } from '@opdiff/harness/simulate/machines';
import {
  convertedTo,
  type FormulaParams,
  type HonestVariant,
  type InputsOf,
  readValues,
  type Tensor,
} from '@opdiff/harness/spec';
import type { Attention } from './attention.ts';
import type { CausalParams } from './causal.ts';
import type { PagedAttention } from './paged-attention.ts';
import { type Found, METHODS } from './query.honest.ts';
import type { SparseAttention } from './sparse-attention.ts';

type Sizes = Pick<CausalParams, 'tokens' | 'heads' | 'head_dim' | 'scale'> &
  Partial<Pick<CausalParams, 'value_dim' | 'has_softcap' | 'softcap' | 'has_lse'>>;
type Inputs = { readonly q: Tensor; readonly k_scale?: Tensor; readonly v_scale?: Tensor };
/** Nothing for a padding token. */
type Gather<P, I> = (inputs: I, params: P, token: number, head: number) => Found | undefined;

function rowOf(tensor: Tensor, row: number, width: number): Float64Array {
  return readValues(tensor, row * width, new Float64Array(width));
}

function variants<P extends Sizes, I extends Inputs>(
  gather: Gather<P, I>,
  methods = METHODS,
): HonestVariant<P, I, { y: Float64Array; lse: Float64Array }>[] {
  return methods.map(([name, method, machine]) => ({
    ...on(name, machine),
    compute: (inputs, params) => {
      const { tokens, heads, head_dim, value_dim: width = head_dim, scale } = params;
      const [kScale, vScale] = [inputs.k_scale?.data[0] ?? 1, inputs.v_scale?.data[0] ?? 1];
      const settings = { width, scale, kScale, vScale, softcap: params.has_softcap ? params.softcap : undefined };
      const [y, lse] = [new Float64Array(tokens * heads * width), new Float64Array(tokens * heads)];
      for (let row = 0; row < tokens * heads; row++) {
        const found = gather(inputs, params, Math.floor(row / heads), row % heads);
        if (found === undefined) continue;
        const result = method({ ...found, ...settings, q: rowOf(inputs.q, row, head_dim) }, machine);
        y.set(result.y, row * width);
        lse[row] = result.lse;
      }
      return { y, lse };
    },
  }));
}

/** What a token finds, whose own position is `own` in a sequence of `length`. */
function cached(
  { cache_k, cache_v, mask }: { cache_k: Tensor; cache_v: Tensor; mask?: Tensor },
  { causal, window, head_dim, value_dim }: CausalParams,
  { token, own, length }: Record<'token' | 'own' | 'length', number>,
  rowAt: (position: number) => number,
): Omit<Found, 'sink'> {
  const end = causal ? own + 1 : length;
  const count = Math.min(end, window || end);
  const positions = Array.from({ length: count }, (_, index) => end - count + index);
  return {
    keys: positions.map((position) => rowOf(cache_k, rowAt(position), head_dim)),
    values: positions.map((position) => rowOf(cache_v, rowAt(position), value_dim)),
    biases: mask && positions.map((position) => mask.data[token * mask.shape[1] + position]),
  };
}

const denseVariants = variants<FormulaParams<Attention>, InputsOf<Attention['operands']>>(
  (inputs, params, token, head) => {
    const { tokens, heads, kv_heads, capacity, cache_len, cache_layout } = params;
    const group = Math.floor((head * kv_heads) / heads);
    const [headStep, positionStep] = cache_layout === 'head_major' ? [capacity, 1] : [1, kv_heads];
    const rowAt = (position: number): number => group * headStep + (position % capacity) * positionStep;
    const place = { token, own: cache_len + token, length: cache_len + tokens };
    return { ...cached(inputs, params, place, rowAt), sink: inputs.sinks?.data[head] ?? -Infinity };
  },
);

const [, split] = denseVariants;

export const plainVariants: typeof denseVariants = [
  ...denseVariants,
  {
    name: `8-bit-queries-${split.name}`,
    precision: { activations: 'q8', q8_block: 32 },
    accepts: { cache_type: ['q8_0', 'q4_0'] },
    compute: (inputs, params) => split.compute({ ...inputs, q: convertedTo('q8_0', inputs.q) }, params),
  },
];

export const pagedVariants = variants<FormulaParams<PagedAttention>, InputsOf<PagedAttention['operands']>>(
  (inputs, params, token, head) => {
    const { tokens, heads, kv_heads, block_size, table_len, cache_len } = params;
    const starts = inputs.seq_starts?.data ?? [0, tokens];
    const seq = starts.findIndex((start) => start > token) - 1;
    if (seq < 0) return undefined;
    const shift = (inputs.cache_lens?.data[seq] ?? cache_len) - starts[seq];
    const rowAt = (position: number): number => {
      const block = inputs.block_table.data[seq * table_len + Math.floor(position / block_size)];
      return (block * block_size + (position % block_size)) * kv_heads + Math.floor((head * kv_heads) / heads);
    };
    const place = { token, own: token + shift, length: starts[seq + 1] + shift };
    return { ...cached(inputs, params, place, rowAt), sink: -Infinity };
  },
  // Its bound is that of attention, which tries the others.
  METHODS.filter(([name]) => name === 'split'),
);

export const sparseVariants = variants<FormulaParams<SparseAttention>, InputsOf<SparseAttention['operands']>>(
  ({ kv, indices, sinks }, { picks, head_dim }, token, head) => {
    const listed = [...rowOf(indices, token, picks)].filter((row) => row !== -1);
    const rows = listed.map((row) => rowOf(kv, row, head_dim));
    return { keys: rows, values: rows, sink: sinks.data[head] };
  },
);
