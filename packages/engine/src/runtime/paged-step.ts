import { GraphBuilder } from '@opdiff/harness/program/builder';
import { type Graph, givenAs, type Value } from '@opdiff/harness/program/graph';
import type { Stream } from '@opdiff/harness/random';
import { uniform } from '@opdiff/harness/sources';
import { type Tensor, zeroTensor } from '@opdiff/harness/tensor';
import { OPS } from '@opdiff/ops/index';

/** The shape of a paged cache. */
export interface Pool {
  readonly blocks: number;
  readonly blockSize: number;
  readonly tableLength: number;
}

/** The graph of one token through a paged attention block, at the position in the variable `cache_len`. */
export interface PagedStep {
  readonly graph: Graph;
  readonly x: Value;
  readonly table: Value;
  readonly y: Value;
  readonly weights: ReadonlyMap<Value, Tensor>;
}

const HIDDEN = 32;
const HEADS = { kv_heads: 2, head_dim: 16 };

/** A small block in bf16, with weights drawn from the stream. */
export function seededPagedStep({ blocks, blockSize, tableLength }: Pool, stream: Stream): PagedStep {
  const builder = new GraphBuilder();
  const project = (name: string, x: Value): Value => {
    const w = builder.weight(`w${name}`, 'bf16', [HIDDEN, HIDDEN]);
    return builder.call(OPS.matvec, { rows: HIDDEN, cols: HIDDEN }, { w, x }, { y: name }).y;
  };
  const x = builder.input('x', 'bf16', [1, HIDDEN]);
  const block_table = builder.input('block_table', 'i32', [tableLength]);
  const sizes = { ...HEADS, blocks, block_size: blockSize, table_len: tableLength };
  const empty = (name: string): Value => builder.state(name, 'bf16', [blocks, blockSize, HIDDEN]);
  const cache = builder.call(
    OPS.paged_kv_write,
    { ...sizes, new_tokens: 1 },
    {
      cache_k: empty('cache_k'),
      cache_v: empty('cache_v'),
      new_k: project('k', x),
      new_v: project('v', x),
      block_table,
    },
    { cache_k: 'cache_k', cache_v: 'cache_v' },
  );
  const inputs = { q: project('q', x), ...cache, block_table };
  const { y: context } = builder.call(OPS.paged_attention, { ...sizes, tokens: 1, heads: 2 }, inputs, { y: 'context' });
  const y = project('o', context);
  const weights = givenAs(builder.graph, 'weight').map((weight): [Value, Tensor] => {
    const tensor = zeroTensor(weight.dtype, weight.shape);
    uniform(-0.3, 0.3)(tensor, stream.fork(weight.name));
    return [weight, tensor];
  });
  return { graph: builder.graph, x, table: block_table, y, weights: new Map(weights) };
}
