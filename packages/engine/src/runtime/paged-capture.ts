import type { Device } from '@opdiff/harness/device';
import { UsageError } from '@opdiff/harness/errors';
import { type Graph, givenAs, type Value } from '@opdiff/harness/program/graph';
import { LoadedGraph } from '@opdiff/harness/program/loaded';
import { type Place, readTensor } from '@opdiff/harness/program/lower';
import { type Tensor, tensorOfValues } from '@opdiff/harness/tensor';
import { checkRoom } from '../prompt.ts';
import { Buffers } from './buffers.ts';
import { fitterFor } from './device-model.ts';
import { type PagedStep, type Pool, seededPagedStep } from './paged-step.ts';

/** A captured step was given something that it has built in. Nothing was run, so the cache is as it was. */
export class RequiresRecapture extends Error {
  override readonly name = 'RequiresRecapture';
  readonly code = 'OPDIFF_REQUIRES_RECAPTURE';
}

/** One token through a paged attention block, prepared once for one block table. */
export class CapturedStep {
  private readonly loaded: LoadedGraph;
  private readonly step: PagedStep;
  private readonly table: readonly number[];
  private readonly capacity: number;

  constructor(loaded: LoadedGraph, step: PagedStep, table: readonly number[], { blockSize }: Pool) {
    this.loaded = loaded;
    this.step = step;
    this.table = [...table];
    this.capacity = table.length * blockSize;
    this.write(step.table, table);
  }

  /** Throws `RequiresRecapture` if the table is not the captured one, and `ContextFull` past its end. */
  async replay(x: Float32Array, position: number, table: readonly number[]): Promise<Tensor> {
    if (table.join() !== this.table.join()) {
      throw new RequiresRecapture(
        `this step was captured with block table [${this.table}]: [${table}] requires recapture`,
      );
    }
    checkRoom(position, 1, this.capacity);
    this.write(this.step.x, x);
    await this.loaded.run({ cache_len: position });
    return this.loaded.read(this.step.y);
  }

  dispose(): void {
    this.loaded.dispose();
  }

  private write(input: Value, values: ArrayLike<number>): void {
    this.loaded.write(input, tensorOfValues(input.dtype, input.shape, values));
  }
}

/** A paged bf16 attention block with seeded weights and a cache, on a device. */
export class PagedBlock {
  readonly hidden: number;
  private readonly device: Device;
  private readonly pool: Pool;
  private readonly step: PagedStep;
  private readonly graph: Graph;
  private readonly buffers: Buffers;

  private constructor(device: Device, pool: Pool, step: PagedStep, graph: Graph) {
    this.hidden = step.x.shape[1];
    this.device = device;
    this.pool = pool;
    this.step = step;
    this.graph = graph;
    this.buffers = new Buffers(device);
    for (const [weight, tensor] of step.weights) this.buffers.upload(weight, tensor);
    for (const cache of givenAs(graph, 'state')) this.buffers.allocate(cache);
  }

  /** Rejects with `Unsupported` if the device lacks a kernel. */
  static async load(device: Device, pool: Pool, seed: number): Promise<PagedBlock> {
    const step = seededPagedStep(pool, seed);
    return new PagedBlock(device, pool, step, await fitterFor(device).fit(step.graph));
  }

  async capture(table: readonly number[]): Promise<CapturedStep> {
    const { blocks, tableLength } = this.pool;
    if (table.length !== tableLength || !table.every((block) => block >= 0 && block < blocks)) {
      throw new UsageError(`a block table must be ${tableLength} blocks from 0 to ${blocks - 1}, not [${table}]`);
    }
    const options = { places: this.buffers.places, keep: [this.step.y.storage] };
    return new CapturedStep(await LoadedGraph.prepare(this.device, this.graph, options), this.step, table, this.pool);
  }

  /** The step, prepared afresh for this one run. */
  async directStep(x: Float32Array, position: number, table: readonly number[]): Promise<Tensor> {
    const once = await this.capture(table);
    try {
      return await once.replay(x, position, table);
    } finally {
      once.dispose();
    }
  }

  /** The keys and the values. */
  readCache(): Promise<Tensor[]> {
    const read = (cache: Value): Promise<Tensor> =>
      readTensor(this.device, this.buffers.places.get(cache.storage) as Place, cache);
    return Promise.all(givenAs(this.graph, 'state').map(read));
  }

  dispose(): void {
    this.buffers.release();
  }
}
