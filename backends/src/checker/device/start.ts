import { type CheckerProfile, type CheckingDevice, DECLINES_SIZE } from '@opdiff/harness/checker';
import { BackendAbsent, saysMachineLacks } from '@opdiff/harness/errors';
import { openDawn, openValidator } from '../../webgpu/dawn.ts';
import { createWebGpuDevice } from '../../webgpu/device.ts';
import type { WebGpuModule } from '../../webgpu/module.ts';
import { checkingGpu } from './gpu.ts';
import { Watcher } from './watcher.ts';

/** One checking adapter, for one module. */
export class CheckingAdapter {
  private readonly profile: CheckerProfile;
  private readonly watcher: Watcher;

  constructor(profile: CheckerProfile) {
    this.profile = profile;
    this.watcher = new Watcher(profile.subgroupSize);
  }

  async open(features: readonly string[] = []): Promise<GPU> {
    const { profile, watcher } = this;
    return checkingGpu(profile.onDriver ? await openDawn(features) : openValidator(), profile, watcher);
  }

  /** Says so if the module has read the subgroup size and then found the machine lacking. */
  explain(error: unknown): unknown {
    if (!saysMachineLacks(error) || !this.watcher.readsSize) return error;
    return new BackendAbsent(`${DECLINES_SIZE} ${this.profile.subgroupSize}: ${error.message}`);
  }

  async start(module: WebGpuModule): Promise<CheckingDevice> {
    const { watcher } = this;
    const { features = [] } = module;
    const { readsSize } = watcher;
    const asked = [...watcher.askedFeatures];
    // Between the module's top level and its setup, opdiff asks about the adapter for its own kernels.
    const forgetOwnQuestions = (): void => {
      watcher.readsSize = readsSize;
      for (const feature of watcher.askedFeatures) if (!asked.includes(feature)) watcher.askedFeatures.delete(feature);
    };
    const device = await createWebGpuDevice(module, await this.open(features), { beforeSetup: forgetOwnQuestions });
    return Object.assign(device, { watch: async (next) => watcher.next(next, features) } as Pick<
      CheckingDevice,
      'watch'
    >);
  }
}
