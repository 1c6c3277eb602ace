import { elementCount } from '@opdiff/harness/dtype';
import { mapRecord } from '@opdiff/harness/helpers';
import type { Stage, Value } from '@opdiff/harness/program/graph';
import type { TensorData } from '@opdiff/harness/tensor';
import { asRows, internal, type MatrixArgument, Net, type NormSettings, type RopeInputs } from '@opdiff/ops/blocks/net';
import { OPS } from '@opdiff/ops/index';
import type { ModelConfig, RopeConfig } from './config/config.ts';
import { scalingParams } from './config/rope.ts';
import { ropeTable } from './weights/rope-table.ts';
import { inGroups } from './weights/scales.ts';
import type { Purpose, TensorStore } from './weights/store.ts';
import { partOf, type RowPart, stacked, type Weight, wholeWeight } from './weights/weights.ts';

export type CacheLayout = 'head_major' | 'token_major';

export interface CacheShape {
  readonly cacheLayout: CacheLayout;
  /** For a paged kernel: a token-major cache is whole blocks of this many positions, which lie in order. */
  readonly blockSize?: number;
}

/** What fixes the shape of a sequence's state. */
export interface Room extends CacheShape {
  /** The most positions in a sequence. */
  readonly capacity: number;
  /** The most tokens in one run. */
  readonly chunk: number;
}

/** What all the parts of one graph share. */
export interface Build {
  readonly config: ModelConfig;
  readonly store: TensorStore;
  readonly room: Room;
  readonly tokens: number;
  /** Collects the weights that the graph uses, under their names in it. */
  readonly weights: Map<string, Weight>;
}

type Mapping = 'position' | 'ring' | 'block_start' | 'closed_count' | 'closed_entry';

export const TOKEN_IDS = 'input_ids';

/** A net whose weights are a checkpoint's tensors, found by name. */
export class ModelNet extends Net {
  private readonly build: Build;
  private readonly root: ModelNet;
  private readonly tensorPrefix: string;

  constructor(build: Build, parent?: ModelNet, stages?: string, tensors?: string) {
    super(parent, stages);
    this.build = build;
    this.root = parent?.root ?? this;
    this.tensorPrefix = (parent?.tensorPrefix ?? '') + (tensors === undefined ? '' : `${tensors}.`);
  }

  get tokens(): number {
    return this.build.tokens;
  }

  get norms(): NormSettings {
    return { eps: this.build.config.eps, offset: this.build.config.normOffset };
  }

  get room(): Room {
    return this.build.room;
  }

  /** A part of the model: its stages and its tensors each have a prefix, or stay where they are. */
  scope(stages: string | undefined, tensors?: string): ModelNet {
    return new ModelNet(this.build, this, stages, tensors);
  }

  tokenIds(): Value {
    return this.input(TOKEN_IDS, 'i32', [this.tokens]);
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

  /** A matrix of this shape, for a call that takes it as `groups` matrices. */
  groupedMatrix(name: string, groups: number, shape: readonly number[]): Value {
    return this.use(inGroups(this.find(name, shape, 'matrix'), groups));
  }

  /** With `part`, only those rows of a larger matrix. */
  matrix(name: string, part?: RowPart): MatrixArgument {
    return ([rows, cols]) => this.tensor(name, [rows * (part?.parts ?? 1), cols], 'matrix', part);
  }

  normWeight(name: string, width: number): Value {
    return this.tensor(name, [width], this.norms.offset === 0 ? 'scale' : 'shift');
  }

  /** The model's RMS norm, scaled by a tensor if one is named. */
  modelNorm(stage: string, x: Value, tensor?: string): Stage {
    return this.norm(stage, x, this.norms, tensor === undefined ? undefined : this.normWeight(tensor, asRows(x).cols));
  }

  /** Without `positions`, each token turns by its own. */
  rotation(rope: RopeConfig, turn: Pick<RopeInputs, 'pairing' | 'placement'>, positions?: Value): RopeInputs {
    const { theta, gain = 1 } = rope;
    const inv_freq = this.use(ropeTable(this.build.store, rope));
    const either = {
      frequencies: rope.scaling || rope.storedDivisors || rope.stillPairs ? [] : ['theta'],
      position_order: positions && this.tokens > 1 ? [] : ['consecutive'],
    };
    return {
      ...turn,
      positions: positions ?? this.positions(),
      inv_freq,
      theta,
      gain,
      either,
      scaled: scalingParams(rope),
    };
  }

  /** The block table of a cache whose blocks lie in order. */
  blockTable(blocks: number): Value {
    return this.constant(`block_table ${blocks}`, 'i32', Int32Array.from(new Array(blocks).keys()));
  }

  /** The last token's features alone. */
  lastToken(stage: string, x: Value): Value {
    const [tokens, ...features] = x.shape;
    const width = elementCount(features);
    const walk = { sizes: [1, 1, width], strides: [0, 0, 1], offset: (tokens - 1) * width } as const;
    return this.gather({ name: stage, shape: [1, ...features] }, x, walk);
  }

  /** A function of each token's position, computed on the device once for the whole graph. */
  positions(mapping: Mapping = 'position', period = 1, base = 0): Value {
    const { root, tokens } = this;
    const name =
      mapping === 'position' ? 'positions' : `positions.${mapping}_${period}${base > 0 ? `_from_${base}` : ''}`;
    return (
      root.stage(name) ?? root.call(OPS.position_map, { tokens, mapping, period, base }, {}, { y: internal(name) }).y
    );
  }

  private find(name: string, shape: readonly number[], purpose: Purpose): Weight {
    return wholeWeight(this.build.store, { name: this.tensorPrefix + name, shape, purpose });
  }

  private constant(name: string, dtype: 'f32' | 'i32', data: TensorData): Value {
    const shape = [data.length];
    return this.use({ name, dtype, shape, load: async () => ({ dtype, shape, data }) });
  }

  private use(weight: Weight): Value {
    const value = this.weight(`weight ${weight.name}`, weight.dtype, weight.shape);
    this.build.weights.set(value.name, weight);
    return weight.scales ? { ...value, scales: mapRecord(weight.scales, (scale) => this.use(scale)) } : value;
  }
}
