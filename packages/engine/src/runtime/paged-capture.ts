import { makeCase } from '@opdiff/harness/case';
import type { Device } from '@opdiff/harness/device';
import { erased } from '@opdiff/harness/op-spec';
import { type Given, givenAs } from '@opdiff/harness/program/graph';
import { LoadedGraph } from '@opdiff/harness/program/loaded';
import { Stream } from '@opdiff/harness/random';
import { tensorOfValues, valuesOf } from '@opdiff/harness/tensor';
import { drawCase } from '@opdiff/harness/trial/draw';
import { OPS } from '@opdiff/ops/index';
import { Buffers } from './buffers.ts';
import { fitterFor } from './device-model.ts';

type Awaitable<T> = T | Promise<T>;

/** Where a paged cache keeps one sequence: position `p` lies in the block `table[⌊p / blockSize⌋]`. */
export interface Paging {
  readonly blocks: number;
  readonly blockSize: number;
  readonly table: readonly number[];
}

/** A paged attention block with an empty cache of its own. Its input is any that depends on the position alone. */
export interface PagedCapture {
  /** Throws an error named `RequiresRecapture` if the table is not the one that was captured. */
  replay(position: number, table: readonly number[]): Awaitable<Float32Array>;
  /** The same step without the capture. */
  direct(position: number, table: readonly number[]): Awaitable<Float32Array>;
  readCache(): Awaitable<Float32Array>;
  dispose?(): Awaitable<void>;
}

/**
 * `paged_attention_block` in bf16, at its default sizes and with seeded weights and inputs, prepared once for one block table.
 * Rejects with `Unsupported` if the device lacks a kernel.
 */
export async function capturePaged(
  device: Device,
  { blocks, blockSize: block_size, table: captured }: Paging,
): Promise<PagedCapture> {
  const block = OPS.paged_attention_block;
  const sizes = { tokens: 1, cache_len: 0, blocks, block_size, table_len: captured.length };
  const testCase = makeCase(erased(block), { ...sizes, w_type: 'bf16', act_type: 'bf16', cache_type: 'bf16' });
  const { graph: written, outputs } = block.wiring(testCase.params);
  const graph = await fitterFor(device).fit(written);
  const [input, blockTable] = ['x', 'block_table'].map(
    (name) => written.given.find((value) => value.name === name) as Given,
  );
  const { inputs } = drawCase(testCase, 0);
  const buffers = new Buffers(device);
  for (const weight of givenAs(written, 'weight')) buffers.upload(weight, inputs[weight.name]);
  for (const cache of givenAs(graph, 'state')) buffers.allocate(cache);

  const prepare = async (table: readonly number[]): Promise<LoadedGraph> => {
    const loaded = await LoadedGraph.prepare(device, graph, { places: buffers.places, keep: [outputs.out.storage] });
    loaded.write(blockTable, tensorOfValues('i32', blockTable.shape, table));
    return loaded;
  };
  const stream = new Stream('paged block');
  const run = async (loaded: LoadedGraph, position: number): Promise<Float32Array> => {
    const draws = stream.fork(`x/${position}`);
    const data = Float32Array.from({ length: input.shape[1] }, (_, index) => draws.uniform(index, -1, 1));
    loaded.write(input, { dtype: 'f32', shape: input.shape, data });
    await loaded.run({ cache_len: position });
    return Float32Array.from(valuesOf(await loaded.read(outputs.out)));
  };
  const capture = await prepare(captured);
  return {
    async replay(position, table) {
      if (table.join() === captured.join()) return run(capture, position);
      const refusal = new Error(`this step was captured with block table [${captured}]: [${table}] requires recapture`);
      throw Object.assign(refusal, { name: 'RequiresRecapture' });
    },
    async direct(position, table) {
      const loaded = await prepare(table);
      return run(loaded, position).finally(() => loaded.dispose());
    },
    async readCache() {
      const caches = await Promise.all(givenAs(graph, 'state').map((cache) => capture.read(cache)));
      return Float32Array.from(caches.flatMap((cache) => [...valuesOf(cache)]));
    },
    dispose() {
      capture.dispose();
      buffers.release();
    },
  };
}
