import type { Model } from '@opdiff/engine/model';
import { DeviceModel } from '@opdiff/engine/runtime/device-model';
import { capturePaged } from '@opdiff/engine/runtime/paged-capture';
import { type Device, FILLED_KERNEL } from '@opdiff/harness/device';
import type { SubjectModel } from './subject.ts';

export interface OurEngineOptions {
  readonly capacity: number;
  /** Whether the device's kernels are a user's, but for those that were filled in. */
  readonly isUsers?: boolean;
}

/** Our engine behind the adapter that users write. */
export async function loadOurEngine(device: Device, model: Model, options: OurEngineOptions): Promise<SubjectModel> {
  const loaded = await DeviceModel.load(device, model, { capacity: options.capacity });
  const { nodes } = await loaded.graph(1);
  return {
    vocab: model.config.vocab,
    hidden: model.config.hidden,
    userCalls: options.isUsers ? nodes.filter(({ kernel }) => kernel?.name !== FILLED_KERNEL).length : 0,
    newSequence: () => loaded.newSequence(),
    releaseWeights: () => loaded.dispose(),
    capturePaged: (paging) => capturePaged(device, paging),
    dispose: () => loaded.dispose(),
  };
}
