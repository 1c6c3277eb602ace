import { elementCount } from '@opdiff/harness/dtype';
import type { GraphBuilder, StageName } from '@opdiff/harness/program/builder';
import type { Value } from '@opdiff/harness/program/graph';
import type { Tensor } from '@opdiff/harness/tensor';
import { Calls, type Rotation } from '@opdiff/ops/blocks/calls';
import { gather } from '@opdiff/ops/blocks/movers';
import { OPS } from '@opdiff/ops/index';
import type { ModelConfig, Rope } from './config/config.ts';
import { frequencies } from './config/rope.ts';
import type { Purpose, TensorStore } from './weights/store.ts';
import { partOf, type RowPart, stacked, type Weight, wholeWeight } from './weights/weights.ts';

export type CacheLayout = 'head_major' | 'token_major';

/** What fixes the shape of a sequence's state. */
export interface Room {
  /** The most positions in a sequence. */
  readonly capacity: number;
  /** The most tokens in one run. */
  readonly chunk: number;
  readonly cacheLayout: CacheLayout;
}

/** What all the parts of one graph share. */
export interface Build {
  readonly root: GraphBuilder;
  readonly config: ModelConfig;
  readonly store: TensorStore;
  readonly room: Room;
  readonly tokens: number;
  /** Collects the weights that the graph uses, under their names in it. */
  readonly weights: Map<string, Weight>;
}

type Mapping = 'position' | 'ring' | 'block_start' | 'closed_count' | 'closed_entry';

export interface Turn {
  readonly pairing: 'half' | 'interleaved';
  readonly placement: 'head' | 'tail';
  readonly inverse?: boolean;
  /** Default: each token's own. */
  readonly positions?: Value;
}

export const TOKEN_IDS = 'input_ids';

export function internal(name: string, shape?: readonly number[]): StageName {
  return { name, shape, internal: true };
}

/**
 * The vocabulary that model files are written in: one method for each common op, with weights found by name.
 * The first argument names the stage. Activations are `[tokens, ...]`.
 */
export class Net {
  readonly builder: GraphBuilder;
  /** The same calls, for operands that are values already. */
  readonly calls: Calls;
  private readonly build: Build;
  private readonly tensorPrefix: string;

  constructor(build: Build, builder = build.root, tensorPrefix = '') {
    this.build = build;
    this.builder = builder;
    this.calls = new Calls(builder);
    this.tensorPrefix = tensorPrefix;
  }

  get tokens(): number {
    return this.build.tokens;
  }

  get room(): Room {
    return this.build.room;
  }

  /** A part of the model: its stages and its tensors each have a prefix, or stay where they are. */
  scope(stages: string | undefined, tensors?: string): Net {
    const builder = stages === undefined ? this.builder : this.builder.scope(stages);
    return new Net(this.build, builder, this.tensorPrefix + (tensors === undefined ? '' : `${tensors}.`));
  }

  tokenIds(): Value {
    return this.builder.input(TOKEN_IDS, 'i32', [this.tokens]);
  }

  tensor(name: string, shape: readonly number[], purpose: Purpose, part?: RowPart): Value {
    const whole = this.find(name, shape, purpose);
    return this.use(part ? partOf(whole, part) : whole);
  }

  /** The matrices named by `pattern`, with `*` standing for their index, as one tensor. */
  matrices(pattern: string, count: number, shape: readonly number[]): Value {
    const members: Weight[] = [];
    while (members.length < count)
      members.push(this.find(pattern.replace('*', String(members.length)), shape, 'matrix'));
    return this.use(stacked(this.tensorPrefix + pattern, members));
  }

  /** `W x` for each token, in the given shape. With `part`, W is those rows of a larger matrix. */
  linear(stage: string, x: Value, matrix: string, shape: readonly number[], part?: RowPart): Value {
    const size = [elementCount(shape) * (part?.parts ?? 1), elementCount(x.shape.slice(1))];
    return this.calls.linear(stage, x, this.tensor(matrix, size, 'matrix', part), shape);
  }

  /** RMS norm over the last axis, scaled by a tensor if one is named. */
  norm(stage: string, x: Value, tensor?: string): Value {
    const { eps, normOffset: offset } = this.build.config;
    const purpose = offset === 0 ? 'scale' : 'shift';
    const weight = tensor === undefined ? undefined : this.tensor(tensor, x.shape.slice(-1), purpose);
    return this.calls.norm(stage, x, { eps, offset }, weight);
  }

  /** `b` is as large as `a`, or one row for all tokens. `gate` is a · σ(b). */
  combine(stage: string, a: Value, operation: 'add' | 'multiply' | 'gate', b: Value): Value {
    return this.calls.combine(stage, a, operation, b);
  }

  rotation(rope: Rope, { positions, ...turn }: Turn): Rotation {
    const shape = [rope.dims / 2];
    const load = async (): Promise<Tensor> => ({ dtype: 'f32', shape, data: frequencies(rope) });
    const inv_freq = this.use({ name: `inv_freq ${JSON.stringify(rope)}`, dtype: 'f32', shape, load });
    const either = {
      frequencies: rope.yarn || rope.stillPairs ? [] : ['theta'],
      position_order: positions && this.tokens > 1 ? [] : ['consecutive'],
    };
    return { ...turn, positions: positions ?? this.positions(), inv_freq, theta: rope.theta, either };
  }

  /** Turns `x`, which is `[tokens, heads, head_dim]` or has one head. */
  rope(stage: string, x: Value, rope: Rope, turn: Turn): Value {
    return this.calls.rope(stage, x, this.rotation(rope, turn));
  }

  /** A causal convolution of each channel of `[tokens, channels]`, with the inputs before them as its state. */
  convolve(stage: string, x: Value, taps: string, width: number): Value {
    const channels = x.shape[1];
    const state = this.builder.state(`${stage}_state`, 'f32', [width - 1, channels]);
    return this.calls.convolve(stage, x, this.tensor(taps, [channels, 1, width], 'shift'), state).y;
  }

  /** The last token's features alone. */
  lastToken(stage: string, x: Value): Value {
    const [tokens, ...features] = x.shape;
    const width = elementCount(features);
    const walk = { sizes: [1, 1, width], strides: [0, 0, 1], offset: (tokens - 1) * width } as const;
    return gather(this.builder, { name: stage, shape: [1, ...features] }, x, walk);
  }

  /** A function of each token's position, computed on the device once for the whole graph. */
  positions(mapping: Mapping = 'position', period = 1, base = 0): Value {
    const { root, tokens } = this.build;
    const name =
      mapping === 'position' ? 'positions' : `positions.${mapping}_${period}${base > 0 ? `_from_${base}` : ''}`;
    return (
      root.stage(name) ?? root.call(OPS.position_map, { tokens, mapping, period, base }, {}, { y: internal(name) }).y
    );
  }

  private find(name: string, shape: readonly number[], purpose: Purpose): Weight {
    return wholeWeight(this.build.store, { name: this.tensorPrefix + name, shape, purpose });
  }

  private use(weight: Weight): Value {
    const value = this.builder.weight(`weight ${weight.name}`, weight.dtype, weight.shape);
    this.build.weights.set(value.name, weight);
    return value;
  }
}
