import type { Device } from '@opdiff/harness/device';
import { UsageError } from '@opdiff/harness/errors';
import { Fitter } from '@opdiff/harness/program/fit';
import { type Graph, givenAs, named } from '@opdiff/harness/program/graph';
import type { Place } from '@opdiff/harness/program/lower';
import { Net } from '@opdiff/ops/blocks/net';
import type { Model, Part } from '../model.ts';
import type { Room } from '../model-net.ts';
import { Buffers } from './buffers.ts';
import { cacheShapeFor } from './cache-layout.ts';
import { Sequence } from './sequence.ts';

export interface LoadOptions {
  /** The most positions in a sequence. */
  readonly capacity: number;
  /** Longer prompts are run in pieces of this many positions. Default: 256. */
  readonly chunk?: number;
}

const DEFAULT_CHUNK = 256;

export function fitterFor(device: Device): Fitter {
  return new Fitter(device, () => new Net());
}

export function roomFor(
  model: Model,
  device: Device | undefined,
  { capacity, chunk = DEFAULT_CHUNK }: LoadOptions,
): Room {
  const { context = Infinity } = model.config;
  if (capacity > context) throw new UsageError(`${model.name} is made for ${context} positions, not ${capacity}`);
  return {
    capacity,
    chunk: Math.min(chunk, capacity),
    ...(device ? cacheShapeFor(device.info) : { cacheLayout: 'head_major' }),
  };
}

/** A model whose weights are on a device. All state belongs to its sequences. */
export class DeviceModel {
  readonly device: Device;
  readonly model: Model;
  readonly room: Room;
  private readonly fitter: Fitter;
  private readonly buffers: Buffers;
  private isDisposed = false;
  private readonly graphs = new Map<string, Graph>();

  private constructor(device: Device, model: Model, room: Room) {
    this.device = device;
    this.model = model;
    this.room = room;
    this.fitter = fitterFor(device);
    this.buffers = new Buffers(device);
  }

  /** Rejects with `Unsupported`, before it uploads anything, if the device lacks a kernel that a step needs. */
  static async load(device: Device, model: Model, options: LoadOptions): Promise<DeviceModel> {
    const loaded = new DeviceModel(device, model, roomFor(model, device, options));
    try {
      await loaded.graph(1);
    } catch (error) {
      loaded.dispose();
      throw error;
    }
    return loaded;
  }

  get weights(): ReadonlyMap<string, Place> {
    if (this.isDisposed) throw new UsageError(`${this.model.name} has been disposed of`);
    return this.buffers.places;
  }

  /**
   * All layers for this many positions, fitted to the device and with their weights on it. With `predicts`, the last
   * position's head as well.
   */
  async graph(tokens: number, entry: 'embedding' | 'frames' = 'embedding', predicts = true): Promise<Graph> {
    const key = `${entry}/${tokens}/${predicts}`;
    const parts: Part[] = [entry, ...this.model.layers, ...(predicts ? ['last_head' as const] : [])];
    const known = this.graphs.get(key);
    if (known !== undefined) return known;
    const graph = await this.fitter.fit(this.model.graph(parts, tokens, this.room));
    for (const weight of givenAs(graph, 'weight')) {
      if (!this.weights.has(weight.storage)) this.buffers.upload(weight, await named(graph.weights, weight).load());
    }
    if (tokens === 1) this.graphs.set(key, graph);
    return graph;
  }

  newSequence(): Promise<Sequence> {
    return Sequence.create(this);
  }

  /** Releases the weights. A sequence's captured step keeps them alive until that sequence is disposed of. */
  dispose(): void {
    this.isDisposed = true;
    this.buffers.release();
  }
}
