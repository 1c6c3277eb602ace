import { CONVENTIONS } from '@opdiff/harness/conventions';
import type { Expected } from '@opdiff/harness/expected';
import { type EdgeCase, type Family, OpSpec } from '@opdiff/harness/op-spec';
import { type ParamsOf, size } from '@opdiff/harness/params';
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

/** An append in either layout. */
export abstract class KvCacheAppend extends OpSpec<typeof params, Operands> {
  readonly bound = EXACT;
  readonly params = params;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: { about: 'a full cache in ±1 and new rows in ±2, from four streams', draw: () => FOUR_STREAMS },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  /** The row of the cache that takes this row of `new_k` or `new_v`. */
  protected abstract placeOf(row: number, params: Params): number;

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
