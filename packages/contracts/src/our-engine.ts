import type { Model } from '@opdiff/engine/model';
import { DeviceModel } from '@opdiff/engine/runtime/device-model';
import { capturePagedBlock } from '@opdiff/engine/runtime/paged-capture';
import type { Sequence } from '@opdiff/engine/runtime/sequence';
import type { Device } from '@opdiff/harness/device';
import { FILLED_KERNEL } from '@opdiff/harness/device';
import { Stream } from '@opdiff/harness/random';
import { type Tensor, valuesOf } from '@opdiff/harness/tensor';
import type { EngineSequence, PagedCapture, Paging } from './adapter.ts';
import type { SubjectModel } from './subject.ts';

function floatsOf(tensor: Tensor): Float32Array {
  return tensor.data instanceof Float32Array ? tensor.data : Float32Array.from(valuesOf(tensor));
}

function adaptSequence(sequence: Sequence): EngineSequence {
  return {
    get length(): number {
      return sequence.length;
    },
    prefill: (tokens) => sequence.prefill(tokens),
    prefillFrames: (embeddings) => sequence.prefill({ embeddings }),
    step: (token) => sequence.step(token),
    greedy: (token) => sequence.greedy(token),
    directStep: (token) => sequence.directStep(token),
    async readState() {
      return Object.fromEntries([...(await sequence.readState())].map(([name, tensor]) => [name, floatsOf(tensor)]));
    },
    reset: () => sequence.reset(),
    dispose: () => sequence.dispose(),
  };
}

async function capturePaged(device: Device, { blocks, blockSize, table }: Paging): Promise<PagedCapture> {
  const stream = new Stream('paged block');
  const block = await capturePagedBlock(device, blocks, blockSize, table);
  const inputAt = (position: number): Float32Array => {
    const draws = stream.fork(`x/${position}`);
    return Float32Array.from({ length: block.hidden }, (_, index) => draws.uniform(index, -1, 1));
  };
  return {
    replay: async (position, given) => floatsOf(await block.replay(inputAt(position), position, given)),
    direct: async (position, given) => floatsOf(await block.directStep(inputAt(position), position, given)),
    readCache: async () => Float32Array.from((await block.readCache()).flatMap((cache) => [...valuesOf(cache)])),
    dispose: block.dispose,
  };
}

export interface OurEngineOptions {
  readonly capacity: number;
  /** Whether the device's kernels are a user's, but for those that were filled in. */
  readonly isUsers?: boolean;
}

/** Our engine behind the adapter that users write. */
export async function loadOurEngine(device: Device, model: Model, options: OurEngineOptions): Promise<SubjectModel> {
  const loaded = await DeviceModel.load(device, model, { capacity: options.capacity });
  const { nodes } = await loaded.graph('embedding', 1, true);
  return {
    vocab: model.config.vocab,
    hidden: model.config.hidden,
    userCalls: options.isUsers ? nodes.filter(({ kernel }) => kernel?.name !== FILLED_KERNEL).length : 0,
    newSequence: async () => adaptSequence(await loaded.newSequence()),
    releaseWeights: () => loaded.dispose(),
    capturePaged: (paging) => capturePaged(device, paging),
    dispose: () => loaded.dispose(),
  };
}
