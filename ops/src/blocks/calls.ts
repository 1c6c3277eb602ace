import type { Accepts } from '@opdiff/harness/device';
import type { GraphBuilder } from '@opdiff/harness/program/builder';
import type { Value } from '@opdiff/harness/program/graph';
import { elementCount } from '@opdiff/harness/spec';
import { ROPE } from '../attention/rope.ts';
import { GROUPED_MATMUL } from '../linear/grouped-matmul.ts';
import { MATMUL } from '../linear/matmul.ts';
import { MATVEC } from '../linear/matvec.ts';
import { SHORT_CONV } from '../linear/short-conv.ts';
import { RMS_NORM } from '../normalize/rms-norm.ts';
import { ACTIVATION } from '../pointwise/activation.ts';
import { ELEMENTWISE } from '../pointwise/elementwise.ts';
import { gather, MOVERS } from './movers.ts';

export interface NormSettings {
  readonly eps: number;
  /** Added to each weight. Default: 0. */
  readonly offset?: number;
}

/** All that a rope needs besides what it turns. */
export interface Rotation {
  readonly positions: Value;
  readonly inv_freq: Value;
  readonly pairing: 'half' | 'interleaved';
  readonly placement: 'head' | 'tail';
  readonly inverse?: boolean;
  readonly theta: number;
  /** Rope's conventions that hold for these positions and frequencies. */
  readonly either: Accepts;
}

/** A value as a matrix whose rows are its last axis. */
export function asRows({ shape }: Value): { rows: number; cols: number } {
  const cols = shape[shape.length - 1];
  return { rows: elementCount(shape) / cols, cols };
}

/**
 * The vocabulary that blocks and models are wired in: one method for each common op, with sizes read from the
 * operands. The first argument names the stage. Activations are `[tokens, ...]`.
 */
export class Calls {
  readonly builder: GraphBuilder;

  constructor(builder: GraphBuilder) {
    this.builder = builder;
  }

  /** `W x` for each token, in the given shape. */
  linear(stage: string, x: Value, w: Value, shape: readonly number[] = [w.shape[0]]): Value {
    const [tokens, ...features] = x.shape;
    const sizes = { rows: elementCount(shape), cols: elementCount(features) };
    const names = { y: { name: stage, shape: [tokens, ...shape] } };
    if (tokens > 1) return this.builder.call(MATMUL, { tokens, ...sizes }, { w, x }, names).y;
    const fallback = { op: MATMUL, params: { tokens, ...sizes } };
    return this.builder.call(MATVEC, sizes, { w, x }, names, { fallback }).y;
  }

  /** Each of `groups` equal runs of a token's features through a matrix of its own, of `rows` rows. */
  grouped(stage: string, x: Value, w: Value, groups: number, rows: number): Value {
    const [tokens, ...features] = x.shape;
    const params = { tokens, groups, rows, cols: elementCount(features) / groups };
    return this.builder.call(GROUPED_MATMUL, params, { w, x }, { y: stage }).y;
  }

  /** RMS norm over the last axis. */
  norm(stage: string, x: Value, { eps, offset = 0 }: NormSettings, weight?: Value): Value {
    const params = { ...asRows(x), eps, has_weight: weight !== undefined, weight_offset: weight ? offset : 0 };
    return this.builder.call(RMS_NORM, params, { x, weight }, { y: { name: stage, shape: x.shape } }).y;
  }

  /** `b` is as large as `a`, or one row for all tokens. `gate` is a · σ(b). */
  combine(stage: string, a: Value, operation: 'add' | 'multiply' | 'gate', b: Value): Value {
    const [rows, ...features] = a.shape;
    const broadcast = elementCount(b.shape) === elementCount(a.shape) ? 'none' : 'row';
    const params = { rows, cols: elementCount(features), operation, broadcast } as const;
    return this.builder.call(ELEMENTWISE, params, { a, b }, { y: { name: stage, shape: a.shape } }).y;
  }

  silu(stage: string, x: Value): Value {
    const params = { count: elementCount(x.shape), curve: 'silu' } as const;
    return this.builder.call(ACTIVATION, params, { x }, { y: { name: stage, shape: x.shape } }).y;
  }

  /** Turns `x`, which is `[tokens, heads, head_dim]` or has one head. */
  rope(stage: string, x: Value, { positions, inv_freq, either, ...turn }: Rotation): Value {
    const { rows, cols: head_dim } = asRows(x);
    const [tokens] = x.shape;
    const params = { tokens, heads: rows / tokens, head_dim, rotary_dim: 2 * inv_freq.shape[0], ...turn };
    const names = { y: { name: stage, shape: x.shape } };
    return this.builder.call(ROPE, params, { x, positions, inv_freq }, names, { either }).y;
  }

  /** A causal convolution of each channel of `[tokens, channels]`. The state holds the inputs before them. */
  convolve(stage: string, x: Value, weight: Value, state: Value): { y: Value; state: Value } {
    const [tokens, channels] = x.shape;
    const names = { y: stage, state: { name: `${stage}_state`, internal: true } };
    const params = { tokens, channels, width: state.shape[0] + 1 };
    return this.builder.call(SHORT_CONV, params, { x, weight, state }, names);
  }

  /** A run of each token's features, from `start` on, in the given shape. */
  slice(stage: string, x: Value, start: number, shape: readonly number[]): Value {
    const [tokens, width] = x.shape;
    const walk = { sizes: [1, tokens, elementCount(shape)], strides: [0, width, 1], offset: start } as const;
    return gather(this.builder, { name: stage, shape: [tokens, ...shape] }, x, walk);
  }

  copy(stage: string, x: Value): Value {
    return MOVERS.copy(this.builder, stage, x);
  }
}
