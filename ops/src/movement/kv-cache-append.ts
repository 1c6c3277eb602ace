import type { EdgeCase, Expected, Family, FaultOf, ParamsOf, Tensor, Workload } from '@opdiff/harness/spec';
import { CONVENTIONS, OpSpec, size } from '@opdiff/harness/spec';
import { CONTEXT, cacheShares, PROMPT } from '../bench-sizes.ts';
import { gathered, swappedAxes } from '../fault-tools.ts';
import { KV_FAULTS } from './kv-faults.ts';
import { type Caches, FOUR_STREAMS, KV_PARAMS, type KvInputs, written } from './kv-write.ts';
import { EXACT } from './moved.ts';

const { kv_heads, head_dim, ...rest } = KV_PARAMS;
const params = {
  kv_heads,
  head_dim,
  capacity: size('positions that the cache can hold', {
    default: ({ cache_len, new_tokens }) => cache_len + new_tokens + 3,
    drawUpTo: 110,
  }),
  ...rest,
  strided: CONVENTIONS.strided,
};
export type Params = ParamsOf<typeof params>;

type Shape = (params: Params) => Readonly<Record<string, number>>;
type Cache = { access: 'update'; type: 'cache_type'; shape: Shape };
type NewRows = { access: 'read'; type: 'act_type'; shape: Shape; padded: true };
export type Operands = Caches<Cache> & Readonly<Record<'new_k' | 'new_v', NewRows>>;

export function appendOperands(cacheShape: Shape, newShape: Shape): Operands {
  const cache: Cache = { access: 'update', type: 'cache_type', shape: cacheShape };
  const rows: NewRows = { access: 'read', type: 'act_type', shape: newShape, padded: true };
  return { cache_k: cache, cache_v: cache, new_k: rows, new_v: rows };
}

export type AppendFault = FaultOf<Params, Operands>;

/** The outputs of a kernel that puts each new row in the cache row that `placeOf` gives. A place below 0 is none. */
export function misplaced(placeOf: (row: number, params: Params) => number): AppendFault['outputs'] {
  return ({ inputs, params }) => written(inputs, (row) => placeOf(row, params));
}

export const APPEND_FAULTS: readonly AppendFault[] = [
  ...KV_FAULTS,
  {
    name: 'new-rows-in-other-layout',
    class: 'strides',
    looksLike: 'new_k and new_v are read with heads and tokens swapped',
    outputs({ inputs, reference }) {
      const [outer, inner, length] = inputs.new_k.shape;
      const misread = (rows: Tensor): Tensor => gathered(rows, (i) => swappedAxes(i, outer, inner, length));
      return reference({ inputs: { new_k: misread(inputs.new_k), new_v: misread(inputs.new_v) } });
    },
  },
];

/** An append in either layout. */
export abstract class KvCacheAppend extends OpSpec<typeof params, Operands> {
  readonly bound = EXACT;
  readonly params = params;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: { about: 'a full cache in ±1 and new rows in ±2, from four streams', draw: () => FOUR_STREAMS },
  };

  readonly cases: EdgeCase<Params>[] = [
    { why: 'at 0', capacity: 16, cache_len: 0, new_tokens: 4 },
    { why: 'in the middle', capacity: 16, cache_len: 5, new_tokens: 4 },
    { why: 'filling the cache exactly', capacity: 16, cache_len: 12, new_tokens: 4 },
    { why: 'the whole cache at once', capacity: 7, cache_len: 0, new_tokens: 7 },
    { why: 'one token at 0', capacity: 8, cache_len: 0, new_tokens: 1 },
    { why: 'one token in the last place', capacity: 8, cache_len: 7, new_tokens: 1 },
    { why: 'one element', kv_heads: 1, head_dim: 1, capacity: 1, cache_len: 0, new_tokens: 1 },
    { why: 'as many tokens as heads hides swapped axes from the shapes', kv_heads: 3, new_tokens: 3, head_dim: 4 },
    ...[3, 6, 7].map((head_dim) => ({ why: '16-bit rows that share a word', kv_heads: 3, head_dim, capacity: 13 })),
    ...[63, 65, 80, 257].map((head_dim) => ({ why: 'around a tile', head_dim })),
    ...[64, 128, 256, 512].map((head_dim) => ({
      why: 'a decode step',
      kv_heads: 512 / head_dim,
      head_dim,
      new_tokens: 1,
    })),
    { why: 'a prompt past a tile of tokens', head_dim: 8, cache_len: 31, new_tokens: 65 },
    { why: 'a loop past 1,000 rounds', head_dim: 2, new_tokens: 1025 },
    { why: 'a position past 8,192 texels', head_dim: 2, cache_len: 8193 },
    { why: 'more rows than one dispatch has workgroups', kv_heads: 1, head_dim: 1, new_tokens: 65_537 },
    {
      why: 'a prompt into a long context',
      kv_heads: 8,
      head_dim: 128,
      cache_len: 4099,
      new_tokens: 512,
      level: 'full',
    },
    { why: 'indices past 2²⁴', kv_heads: 2, head_dim: 65, cache_len: 131_071, new_tokens: 2, level: 'full' },
  ];

  /** The row of the cache that takes this row of `new_k` or `new_v`. */
  protected abstract placeOf(row: number, params: Params): number;

  override readonly workload: Workload<Params> = {
    shapes: [{ kv_heads: 8, head_dim: 128, cache_len: 512, new_tokens: PROMPT, capacity: CONTEXT }],
    shares: ({ new_tokens, capacity }) => cacheShares(new_tokens / capacity),
  };

  override problem({ cache_len, new_tokens, capacity }: Params): string | undefined {
    if (cache_len + new_tokens <= capacity) return undefined;
    return `cache_len + new_tokens is ${cache_len + new_tokens}, more than the capacity of ${capacity}: raise capacity`;
  }

  override repair({ cache_len, new_tokens, capacity }: Params): Partial<Params> {
    return cache_len + new_tokens <= capacity ? {} : { capacity: cache_len + new_tokens };
  }

  reference(inputs: KvInputs, params: Params): Caches<Expected> {
    return written(inputs, (row) => this.placeOf(row, params));
  }
}
