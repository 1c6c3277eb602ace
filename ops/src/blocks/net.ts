import { completeParams, paramsProblem } from '@opdiff/harness/case';
import type { Accepts } from '@opdiff/harness/device';
import { erased } from '@opdiff/harness/op-spec';
import { GraphBuilder, type StageName } from '@opdiff/harness/program/builder';
import type { Bridge } from '@opdiff/harness/program/fit';
import type { Stage, Value } from '@opdiff/harness/program/graph';
import { type DType, elementCount } from '@opdiff/harness/spec';
import { ROPE, type Params as RopeParams } from '../attention/rope.ts';
import { GROUPED_MATMUL } from '../linear/grouped-matmul.ts';
import { MATMUL } from '../linear/matmul.ts';
import { MATVEC } from '../linear/matvec.ts';
import { SHORT_CONV } from '../linear/short-conv.ts';
import { CAST } from '../movement/cast.ts';
import { STRIDED_COPY } from '../movement/strided-copy.ts';
import { RMS_NORM } from '../normalize/rms-norm.ts';
import { ACTIVATION } from '../pointwise/activation.ts';
import { ELEMENTWISE } from '../pointwise/elementwise.ts';

export interface NormSettings {
  readonly eps: number;
  /** Added to each weight. Default: 0. */
  readonly offset?: number;
}

/** All that a rope needs besides what it turns. */
export interface RopeInputs {
  readonly positions: Value;
  readonly inv_freq: Value;
  readonly pairing: 'half' | 'interleaved';
  readonly placement: 'head' | 'tail';
  readonly inverse?: boolean;
  readonly theta: number;
  readonly gain?: number;
  /** The params from which a kernel that takes no table computes these frequencies, if they are scaled. */
  readonly scaled?: Partial<RopeParams>;
  /** Rope's conventions that hold for these positions and frequencies. */
  readonly either: Accepts;
}

/** Which elements a copy takes: element `[a, b, c]` of `sizes` is at `offset` plus its steps along `strides`. */
export interface Walk {
  readonly sizes: readonly [number, number, number];
  readonly strides: readonly [number, number, number];
  readonly offset?: number;
}

/** A matrix, or the way to find it once the call knows its shape. */
export type MatrixArgument = Value | ((shape: readonly number[]) => Value);

export function internal(name: string): StageName {
  return { name, internal: true };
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
export class Net extends GraphBuilder implements Bridge {
  /** `W x` for each token, in the given shape. A matrix that is a value gives the default. */
  linear(stage: string, x: Value, matrix: MatrixArgument, shape?: readonly number[]): Stage {
    const [tokens, ...features] = x.shape;
    const cols = elementCount(features);
    const w = typeof matrix === 'function' ? matrix([elementCount(shape ?? []), cols]) : matrix;
    const sizes = { rows: elementCount(w.shape) / cols, cols };
    const names = { y: { name: stage, shape: [tokens, ...(shape ?? [sizes.rows])] } };
    if (tokens > 1) return this.call(MATMUL, { tokens, ...sizes }, { w, x }, names).y;
    const fallback = { op: MATMUL, params: { tokens, ...sizes } };
    return this.call(MATVEC, sizes, { w, x }, names, { fallback }).y;
  }

  /** Each of `groups` equal runs of a token's features through a matrix of its own, of `rows` rows. */
  grouped(stage: string, x: Value, w: Value, groups: number, rows: number): Stage {
    const [tokens, ...features] = x.shape;
    const params = { tokens, groups, rows, cols: elementCount(features) / groups };
    return this.call(GROUPED_MATMUL, params, { w, x }, { y: stage }).y;
  }

  /** RMS norm over the last axis. */
  norm(stage: string, x: Value, { eps, offset = 0 }: NormSettings, weight?: Value): Stage {
    const params = { ...asRows(x), eps, has_weight: weight !== undefined, weight_offset: weight ? offset : 0 };
    return this.call(RMS_NORM, params, { x, weight }, { y: { name: stage, shape: x.shape } }).y;
  }

  /** `b` is as large as `a`, or one row for all tokens. `gate` is a · σ(b). */
  combine(stage: string, a: Value, operation: 'add' | 'multiply' | 'gate', b: Value): Stage {
    const [rows, ...features] = a.shape;
    const broadcast = elementCount(b.shape) === elementCount(a.shape) ? 'none' : 'row';
    const params = { rows, cols: elementCount(features), operation, broadcast } as const;
    return this.call(ELEMENTWISE, params, { a, b }, { y: { name: stage, shape: a.shape } }).y;
  }

  silu(stage: string, x: Value): Stage {
    const params = { count: elementCount(x.shape), curve: 'silu' } as const;
    return this.call(ACTIVATION, params, { x }, { y: { name: stage, shape: x.shape } }).y;
  }

  /** Turns `x`, which is `[tokens, heads, head_dim]` or has one head. */
  rope(stage: string, x: Value, { positions, inv_freq, either, scaled, ...turn }: RopeInputs): Stage {
    const { rows, cols: head_dim } = asRows(x);
    const [tokens] = x.shape;
    const params = { tokens, heads: rows / tokens, head_dim, rotary_dim: 2 * inv_freq.shape[0], ...turn };
    const names = { y: { name: stage, shape: x.shape } };
    const computed = scaled && { ...params, ...scaled };
    const isValid = computed && paramsProblem(erased(ROPE), completeParams(erased(ROPE), computed)) === undefined;
    const fallback = isValid ? { op: ROPE, params: computed } : undefined;
    return this.call(ROPE, params, { x, positions, inv_freq }, names, { either, fallback }).y;
  }

  /** A causal convolution of each channel of `[tokens, channels]`. The state holds the inputs before them. */
  convolve(stage: string, x: Value, weight: Value, state: Value): { y: Stage; state: Stage } {
    const [tokens, channels] = x.shape;
    const names = { y: stage, state: internal(`${stage}_state`) };
    const params = { tokens, channels, width: state.shape[0] + 1 };
    return this.call(SHORT_CONV, params, { x, weight, state }, names);
  }

  /** A run of each token's features, from `start` on, in the given shape. */
  slice(stage: string, x: Value, start: number, shape: readonly number[]): Stage {
    const [tokens, width] = x.shape;
    const walk = { sizes: [1, tokens, elementCount(shape)], strides: [0, width, 1], offset: start } as const;
    return this.gather({ name: stage, shape: [tokens, ...shape] }, x, walk);
  }

  /** Copies the elements of a walk into a dense stage: a slice, a transposition or a broadcast. */
  gather(naming: { name: string; shape?: readonly number[]; internal?: boolean }, x: Value, walk: Walk): Stage {
    const { sizes, strides, offset = 0 } = walk;
    const [outer, middle, inner] = sizes;
    const source = { x_offset: offset, x_outer: strides[0], x_middle: strides[1], x_inner: strides[2] };
    const target = { y_offset: 0, y_outer: middle * inner, y_middle: inner, y_inner: 1 };
    const counts = { x_count: elementCount(x.shape), y_count: outer * middle * inner };
    const y = this.blank(naming.name, x.dtype, naming.shape ?? sizes);
    return this.call(STRIDED_COPY, { outer, middle, inner, ...counts, ...source, ...target }, { x, y }, { y: naming })
      .y;
  }

  copy(name: string, x: Value): Stage {
    return this.gather({ name, shape: x.shape }, x, { sizes: [1, 1, elementCount(x.shape)], strides: [0, 0, 1] });
  }

  cast(name: string, x: Value, dtype: DType): Stage {
    const params = { count: elementCount(x.shape), to_type: dtype as 'f32' };
    return this.call(CAST, params, { x }, { y: { name, shape: x.shape } }).y;
  }
}
