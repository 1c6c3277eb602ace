import type { Arithmetic, Expected, FaultOf, ParamsOf, Tensor } from '@opdiff/harness/spec';
import { convention, OpSpec, size } from '@opdiff/harness/spec';
import { CONTEXT, cacheShares, PROMPT, QWEN_CACHE } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { gathered, swappedAxes } from '../fault-tools.ts';
import { FOUR_STREAMS, POISONED_CACHES, QUANTIZED_CASES, QUANTIZED_FAMILIES } from './kv-write.families.ts';
import { KV_FAULTS, quantizingFaults } from './kv-write.faults.ts';
import {
  type Caches,
  HOW_QUANTIZED,
  KV_BOUND,
  KV_PARAMS,
  KV_SCALES,
  type KvInputs,
  type PlaceOf,
  repairedHead,
  written,
} from './kv-write.ts';
import { isQuantized } from './quantizer.ts';

const { kv_heads, head_dim, ...rest } = KV_PARAMS;
const params = {
  kv_heads,
  head_dim,
  capacity: size('positions that the cache can hold', {
    // A ring wraps halfway through the new tokens.
    default: ({ cache_len, new_tokens, ring }) =>
      ring ? Math.max(new_tokens, cache_len + (new_tokens >> 1)) : cache_len + new_tokens + 3,
    drawUpTo: 110,
  }),
  ...rest,
  ring: convention('position p lies in row p mod capacity, and cache_len may be past the capacity', [false, true]),
};
type Params = ParamsOf<typeof params>;

type Shape = (params: Params) => Readonly<Record<string, number>>;
type Cache = { access: 'update'; type: 'cache_type'; shape: Shape };
type NewRows = { access: 'read'; type: 'act_type'; shape: Shape; padded: true };
type Operands = Caches<Cache> & Readonly<Record<'new_k' | 'new_v', NewRows>> & typeof KV_SCALES;
type Spec = OpSpec<typeof params, Operands>;

function appendOperands(cacheShape: Shape, newShape: Shape): Operands {
  const cache: Cache = { access: 'update', type: 'cache_type', shape: cacheShape };
  const rows: NewRows = { access: 'read', type: 'act_type', shape: newShape, padded: true };
  return { cache_k: cache, cache_v: cache, new_k: rows, new_v: rows, ...KV_SCALES };
}

/** The outputs of a kernel that puts each new row in the cache row that `placeOf` gives. A place below 0 is none. */
function misplaced(placeOf: (row: number, params: Params) => number): FaultOf<Params, Operands>['outputs'] {
  return (write) => written(write, (row) => placeOf(row, write.params));
}

/** Where a new token goes along the capacity. */
function slotOf(token: number, { cache_len, capacity, ring }: Params): number {
  return ring ? (cache_len + token) % capacity : cache_len + token;
}

const APPEND_FAULTS: Spec['faults'] = [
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
  {
    name: 'ring-not-wrapped',
    class: 'index arithmetic',
    looksLike: 'positions are not taken modulo the capacity',
    outputs: ({ params, reference }) => (params.ring ? reference({ params: { ring: false } }) : undefined),
  },
  {
    name: 'ring-wraps-at-start-only',
    class: 'index arithmetic',
    looksLike:
      "only the first token's position is taken modulo the capacity, and the others run on past the ring's end",
    outputs: ({ params: { ring, cache_len, capacity }, reference }) =>
      ring ? reference({ params: { ring: false, cache_len: cache_len % capacity } }) : undefined,
  },
];

/** An append in either layout. */
export abstract class KvCacheAppend extends OpSpec<typeof params, Operands> {
  readonly bound = KV_BOUND;
  readonly params = params;

  readonly families: Spec['families'] = {
    uniform: { about: 'a full cache in ±1 and new rows in ±2, from four streams', draw: () => FOUR_STREAMS },
    poisoned: { about: 'the caches hold poison', draw: () => POISONED_CACHES },
    ...QUANTIZED_FAMILIES,
  };

  readonly cases: Spec['cases'] = [
    { why: 'at 0', capacity: 16, cache_len: 0, new_tokens: 4 },
    { why: 'in the middle', capacity: 16, cache_len: 5, new_tokens: 4 },
    { why: 'filling the cache exactly', capacity: 16, cache_len: 12, new_tokens: 4 },
    { why: 'the whole cache at once', capacity: 7, cache_len: 0, new_tokens: 7 },
    { why: 'one token at 0', capacity: 8, cache_len: 0, new_tokens: 1 },
    { why: 'one token in the last place', capacity: 8, cache_len: 7, new_tokens: 1 },
    { why: 'what is overwritten must not matter', input: 'poisoned', poison: 'nan' },
    { why: 'one element', kv_heads: 1, head_dim: 1, capacity: 1, cache_len: 0, new_tokens: 1 },
    { why: 'as many tokens as heads hides swapped axes from the shapes', kv_heads: 3, new_tokens: 3, head_dim: 4 },
    ...each({ why: '16-bit rows that share a word', kv_heads: 3, head_dim: [3, 6, 7], capacity: 13 }),
    ...each({ why: 'around a tile', head_dim: [63, 65, 80, 257] }),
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
    { why: 'a prompt into a long context', ...QWEN_CACHE, cache_len: 4099, new_tokens: 512, level: 'full' },
    { why: 'indices past 2²⁴', kv_heads: 2, head_dim: 65, cache_len: 131_071, new_tokens: 2, level: 'full' },
    ...QUANTIZED_CASES,
    ...each({ why: 'a ring, up to its end and over it', ring: true, capacity: 7, cache_len: [4, 5, 6, 7, 26] }),
    ...each({ why: 'a decode step in a ring', ring: true, capacity: 16, cache_len: [15, 16, 33], new_tokens: 1 }),
    { why: 'a whole ring at once', ring: true, capacity: 67, cache_len: 70, new_tokens: 67, head_dim: 8 },
    {
      why: 'a ring wraps in the last tile of a prompt',
      ring: true,
      capacity: 1031,
      cache_len: 1034,
      new_tokens: 1030,
      head_dim: 2,
    },
    { why: 'a position past 2²⁴ in a small ring', ring: true, capacity: 7, cache_len: 2 ** 24 + 5 },
  ];

  /** The row of the cache that takes this row of `new_k` or `new_v`. */
  protected abstract placeOf(row: number, params: Params): number;

  protected placesOf(params: Params): PlaceOf {
    return (row) => this.placeOf(row, params);
  }

  override readonly workload: Spec['workload'] = {
    shapes: [{ ...QWEN_CACHE, cache_len: 512, new_tokens: PROMPT, capacity: CONTEXT }],
    shares: ({ new_tokens, capacity }) => cacheShares(new_tokens / capacity),
  };

  override problem({ cache_len, new_tokens, capacity, ring }: Params): string | undefined {
    const [what, needed] = ring ? ['new_tokens', new_tokens] : ['cache_len + new_tokens', cache_len + new_tokens];
    return needed <= capacity
      ? undefined
      : `${what} is ${needed}, more than the capacity of ${capacity}: raise capacity`;
  }

  override repair(params: Params): Partial<Params> {
    const needed = params.new_tokens + (params.ring ? 0 : params.cache_len);
    return { ...repairedHead(params), ...(params.capacity < needed && { capacity: needed }) };
  }

  override alongside(size: string, value: number): Partial<Params> {
    return size === 'capacity' ? { cache_len: value - 3, new_tokens: 2 } : {};
  }

  reference(inputs: KvInputs, params: Params, arithmetic: Arithmetic): Caches<Expected> {
    return written({ inputs, params, arithmetic }, this.placesOf(params));
  }

  override nearestAnswer(
    got: Caches<Tensor>,
    inputs: KvInputs,
    params: Params,
    arithmetic: Arithmetic,
  ): Caches<Expected> {
    return written({ inputs, params, arithmetic, got }, this.placesOf(params));
  }

  override hasOneAnswer({ cache_type }: Params): boolean {
    return !isQuantized(cache_type);
  }
}

export class KvCacheAppendHeadMajor extends KvCacheAppend {
  readonly name = 'kv_cache_append_head_major';
  readonly formula = `cache[h, cache_len + t] = new[h, t], for keys and for values. ${HOW_QUANTIZED}`;
  readonly operands = appendOperands(
    ({ kv_heads, capacity, head_dim }) => ({ kv_heads, capacity, head_dim }),
    ({ kv_heads, new_tokens, head_dim }) => ({ kv_heads, new_tokens, head_dim }),
  );

  override readonly faults: Spec['faults'] = [
    ...APPEND_FAULTS,
    ...quantizingFaults((params: Params) => this.placesOf(params)),
    {
      name: 'length-for-capacity',
      class: 'strides',
      looksLike: 'heads are taken to lie cache_len + new_tokens rows apart, not capacity',
      outputs: misplaced((row, params) =>
        this.placeOf(row, { ...params, capacity: params.cache_len + params.new_tokens }),
      ),
    },
    {
      name: 'cache-token-major',
      class: 'strides',
      looksLike: 'the cache is written as [capacity, kv_heads, head_dim]',
      outputs: misplaced(
        (row, params) =>
          slotOf(row % params.new_tokens, params) * params.kv_heads + Math.floor(row / params.new_tokens),
      ),
    },
    {
      name: 'first-token-only',
      class: 'tails',
      looksLike: 'only the first new token is written',
      outputs: misplaced((row, params) => (row % params.new_tokens === 0 ? this.placeOf(row, params) : -1)),
    },
    {
      name: 'first-head-only',
      class: 'head mapping',
      looksLike: 'only the first head is written',
      outputs: misplaced((row, params) => (row < params.new_tokens ? this.placeOf(row, params) : -1)),
    },
  ];

  override honestVariants = async () => (await import('./kv-write.honest.ts')).headMajor;

  protected placeOf(row: number, params: Params): number {
    return Math.floor(row / params.new_tokens) * params.capacity + slotOf(row % params.new_tokens, params);
  }
}

export const KV_CACHE_APPEND_HEAD_MAJOR = new KvCacheAppendHeadMajor();

export class KvCacheAppendTokenMajor extends KvCacheAppend {
  readonly name = 'kv_cache_append_token_major';
  readonly formula = `cache[cache_len + t, h] = new[t, h], for keys and for values. ${HOW_QUANTIZED}`;
  readonly operands = appendOperands(
    ({ capacity, kv_heads, head_dim }) => ({ capacity, kv_heads, head_dim }),
    ({ new_tokens, kv_heads, head_dim }) => ({ new_tokens, kv_heads, head_dim }),
  );

  override readonly faults: Spec['faults'] = [
    ...APPEND_FAULTS,
    ...quantizingFaults((params: Params) => this.placesOf(params)),
    {
      name: 'heads-left-out-of-offset',
      class: 'strides',
      looksLike: 'the offset is cache_len · head_dim, without the factor kv_heads',
      outputs: misplaced((row, { cache_len }) => cache_len + row),
    },
    {
      name: 'cache-head-major',
      class: 'strides',
      looksLike: 'the cache is written as [kv_heads, capacity, head_dim]',
      outputs: misplaced(
        (row, params) => (row % params.kv_heads) * params.capacity + slotOf(Math.floor(row / params.kv_heads), params),
      ),
    },
    {
      name: 'first-token-only',
      class: 'tails',
      looksLike: 'only the first new token is written',
      outputs: misplaced((row, params) => (row < params.kv_heads ? this.placeOf(row, params) : -1)),
    },
  ];

  override honestVariants = async () => (await import('./kv-write.honest.ts')).tokenMajor;

  protected placeOf(row: number, params: Params): number {
    return slotOf(Math.floor(row / params.kv_heads), params) * params.kv_heads + (row % params.kv_heads);
  }
}

export const KV_CACHE_APPEND_TOKEN_MAJOR = new KvCacheAppendTokenMajor();
