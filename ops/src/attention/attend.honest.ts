import { on } from '@opdiff/harness/simulate/machines';
import { type FormulaParams, type HonestVariant, type InputsOf, readValues, type Tensor } from '@opdiff/harness/spec';
import type { Attention } from './attention.ts';
import { ATTENTION_METHODS, type Query } from './attention-methods.honest.ts';
import type { CausalParams } from './causal.ts';
import type { PagedAttention } from './paged-attention.ts';
import type { SparseAttention } from './sparse-attention.ts';

type Sizes = Pick<CausalParams, 'tokens' | 'heads' | 'head_dim' | 'scale'>;
type Gather<P, I> = (inputs: I, params: P, token: number, head: number) => Pick<Query, 'keys' | 'values' | 'sink'>;

function rowOf(tensor: Tensor, row: number, width: number): Float64Array {
  return readValues(tensor, row * width, new Float64Array(width));
}

function variants<P extends Sizes, I extends { readonly q: Tensor }>(
  gather: Gather<P, I>,
  methods: readonly (keyof typeof ATTENTION_METHODS)[],
): HonestVariant<P, I, { y: Float64Array }>[] {
  return methods.map((key) => {
    const [name, method, machine] = ATTENTION_METHODS[key];
    return {
      ...on(name, machine),
      compute: (inputs, params) => {
        const { tokens, heads, head_dim, scale } = params;
        const y = new Float64Array(tokens * heads * head_dim);
        for (let row = 0; row < tokens * heads; row++) {
          const seen = gather(inputs, params, Math.floor(row / heads), row % heads);
          y.set(method({ ...seen, q: rowOf(inputs.q, row, head_dim), scale }, machine), row * head_dim);
        }
        return { y };
      },
    };
  });
}

function visiblePositions({ cache_len, window }: CausalParams, token: number): number[] {
  const all = Array.from({ length: cache_len + token + 1 }, (_, position) => position);
  return window === 0 ? all : all.slice(-window);
}

function cached(
  inputs: { cache_k: Tensor; cache_v: Tensor },
  rows: readonly number[],
  width: number,
): Pick<Query, 'keys' | 'values'> {
  return {
    keys: rows.map((row) => rowOf(inputs.cache_k, row, width)),
    values: rows.map((row) => rowOf(inputs.cache_v, row, width)),
  };
}

export const plainVariants = variants<FormulaParams<Attention>, InputsOf<Attention['operands']>>(
  (inputs, params, token, head) => {
    const { heads, kv_heads, capacity, head_dim, cache_layout } = params;
    const group = Math.floor((head * kv_heads) / heads);
    const [headStep, positionStep] = cache_layout === 'head_major' ? [capacity, 1] : [1, kv_heads];
    const rows = visiblePositions(params, token).map((position) => group * headStep + position * positionStep);
    return { ...cached(inputs, rows, head_dim), sink: inputs.sinks?.data[head] ?? -Infinity };
  },
  ['textbook', 'online', 'split', 'f16', 'tensorCore', 'allF16'],
);

export const pagedVariants = variants<FormulaParams<PagedAttention>, InputsOf<PagedAttention['operands']>>(
  (inputs, params, token, head) => {
    const { heads, kv_heads, block_size, head_dim } = params;
    const rows = visiblePositions(params, token).map((position) => {
      const block = inputs.block_table.data[Math.floor(position / block_size)];
      return (block * block_size + (position % block_size)) * kv_heads + Math.floor((head * kv_heads) / heads);
    });
    return { ...cached(inputs, rows, head_dim), sink: -Infinity };
  },
  ['float64', 'split', 'bf16'],
);

export const sparseVariants = variants<FormulaParams<SparseAttention>, InputsOf<SparseAttention['operands']>>(
  ({ kv, indices, sinks }, { picks, head_dim }, token, head) => {
    const listed = [...rowOf(indices, token, picks)].filter((row) => row !== -1);
    const rows = listed.map((row) => rowOf(kv, row, head_dim));
    return { keys: rows, values: rows, sink: sinks.data[head] };
  },
  ['textbook', 'online', 'split', 'f16'],
);
