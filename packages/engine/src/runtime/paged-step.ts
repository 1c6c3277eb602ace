import { makeCase } from '@opdiff/harness/case';
import { erased } from '@opdiff/harness/op-spec';
import { type Graph, givenAs, named, type Value } from '@opdiff/harness/program/graph';
import type { Tensor } from '@opdiff/harness/tensor';
import { drawCase } from '@opdiff/harness/trial/draw';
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

/** `paged_attention_block` in bf16, at its default sizes, with seeded weights. */
export function seededPagedStep({ blocks, blockSize, tableLength }: Pool, seed: number): PagedStep {
  const block = OPS.paged_attention_block;
  const sizes = { tokens: 1, cache_len: 0, blocks, block_size: blockSize, table_len: tableLength };
  const testCase = makeCase(erased(block), { ...sizes, w_type: 'bf16', act_type: 'bf16', cache_type: 'bf16' });
  const { graph, outputs } = block.wiring(testCase.params);
  const { inputs } = drawCase(testCase, seed);
  const given = new Map(graph.given.map((value) => [value.name, value]));
  return {
    graph,
    x: named(given, { name: 'x' }),
    table: named(given, { name: 'block_table' }),
    y: outputs.out,
    weights: new Map(givenAs(graph, 'weight').map((weight) => [weight, inputs[weight.name]])),
  };
}
