import { NEVER_NEGATIVE } from '@opdiff/harness/conventions';
import type { CallOptions } from '@opdiff/harness/program/builder';
import type { Value } from '@opdiff/harness/program/graph';
import { TAIL_TURN } from '@opdiff/ops/blocks/deepseek-v4-attention.wiring';
import { internal } from '@opdiff/ops/blocks/net';
import { OPS } from '@opdiff/ops/index';
import type { DeepseekLayer } from '../../config/config.ts';
import type { ModelNet } from '../../model-net.ts';

/** Writes each token's row of `x` to the row of `cache` that `targets` names, or nowhere. */
export function scatter(
  net: ModelNet,
  stage: string,
  cache: Value,
  x: Value,
  targets: Value,
  options?: CallOptions,
): Value {
  const [capacity, cols] = cache.shape;
  const sizes = { rows: net.tokens, cols, capacity };
  return net.call(OPS.scatter_rows, sizes, { x, targets, cache }, { cache: internal(stage) }, options).cache;
}

/** The same, to the row of each token's position in a ring of the cache's first `ring` rows. */
export function scatterToRing(net: ModelNet, stage: string, cache: Value, x: Value, ring: number): Value {
  return scatter(net, stage, cache, x, net.positions('ring', ring), { either: NEVER_NEGATIVE });
}

/** The rows of a ring in which every token of a run still finds the `span` positions up to its own. */
export function ringRows(net: ModelNet, span: number): number {
  return span + net.room.chunk - 1;
}

/** Room for the entries of a full sequence. */
export function entryCount(net: ModelNet, { rate }: DeepseekLayer): number {
  return Math.max(1, Math.floor(net.room.capacity / rate));
}

/**
 * The entry that each token would close, of this width. A program has no branches, so every token gets a row, and
 * only those that end a block are then stored. In sparse layers a block's entry also pools the block before it.
 */
export function compress(net: ModelNet, x: Value, width: number, { kind, rate, rope }: DeepseekLayer): Value {
  const overlap = kind === 'sparse';
  const blocks = overlap ? 2 : 1;
  const ring = ringRows(net, blocks * rate);
  const ape = net.tensor('ape', [rate, blocks * width], 'shift');
  const remembered = (name: string, matrix: string): Value => {
    const rows = net.linear(name, x, net.matrix(matrix), [blocks * width]);
    const state = net.state(`${name}_ring`, 'f32', [ring, blocks * width]);
    return scatterToRing(net, `${name}_ring`, state, rows, ring);
  };
  const values = remembered('values', 'wkv.weight');
  const logits = remembered('logits', 'wgate.weight');
  const { y: pooled } = net.call(
    OPS.kv_compress,
    { tokens: net.tokens, rate, width, ring, overlap },
    { values, logits, ape, positions: net.positions() },
    { y: 'pooled' },
  );
  const rotation = net.rotation(rope, TAIL_TURN, net.positions('block_start', rate));
  return net.rope('entry', net.modelNorm('norm', pooled, 'norm.weight'), rotation);
}
