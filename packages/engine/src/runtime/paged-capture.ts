import { makeCase } from '@opdiff/harness/case';
import type { Device } from '@opdiff/harness/device';
import { erased } from '@opdiff/harness/op-spec';
import { type Given, givenAs } from '@opdiff/harness/program/graph';
import { LoadedGraph } from '@opdiff/harness/program/loaded';
import { type Tensor, tensorOfValues } from '@opdiff/harness/tensor';
import { drawCase } from '@opdiff/harness/trial/draw';
import { OPS } from '@opdiff/ops/index';
import { checkRoom } from '../prompt.ts';
import { Buffers } from './buffers.ts';
import { fitterFor } from './device-model.ts';

/** A captured step was given something that it has built in. Nothing was run, so the cache is as it was. */
export class RequiresRecapture extends Error {
  override readonly name = 'RequiresRecapture';
  readonly code = 'OPDIFF_REQUIRES_RECAPTURE';
}

/** One token through a paged attention block, whose cache lies on the device. */
export interface PagedBlock {
  readonly hidden: number;
  /** Throws `RequiresRecapture` if the table is not the captured one, and `ContextFull` past its end. */
  replay(x: Float32Array, position: number, table: readonly number[]): Promise<Tensor>;
  /** The same step, prepared afresh for this one run. */
  directStep(x: Float32Array, position: number, table: readonly number[]): Promise<Tensor>;
  /** The keys and the values. */
  readCache(): Promise<Tensor[]>;
  dispose(): void;
}

/**
 * `paged_attention_block` in bf16, at its default sizes and with seeded weights, prepared once for one block table.
 * Rejects with `Unsupported` if the device lacks a kernel.
 */
export async function capturePagedBlock(
  device: Device,
  blocks: number,
  block_size: number,
  captured: readonly number[],
): Promise<PagedBlock> {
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
  const run = async (loaded: LoadedGraph, x: Float32Array, position: number): Promise<Tensor> => {
    checkRoom(position, 1, captured.length * block_size);
    loaded.write(input, { dtype: 'f32', shape: input.shape, data: x });
    await loaded.run({ cache_len: position });
    return loaded.read(outputs.out);
  };
  const capture = await prepare(captured);
  return {
    hidden: input.shape[1],
    async replay(x, position, table) {
      if (table.join() === captured.join()) return run(capture, x, position);
      throw new RequiresRecapture(
        `this step was captured with block table [${captured}]: [${table}] requires recapture`,
      );
    },
    async directStep(x, position, table) {
      const loaded = await prepare(table);
      return run(loaded, x, position).finally(() => loaded.dispose());
    },
    readCache: () => Promise.all(givenAs(graph, 'state').map((cache) => capture.read(cache))),
    dispose() {
      capture.dispose();
      buffers.release();
    },
  };
}
