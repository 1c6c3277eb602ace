import { CheckingAdapter } from '@opdiff/backends/checker/device/start';
import { installWebGpu } from '@opdiff/backends/webgpu/dawn';
import type { CheckerProfile, CheckingDevice } from '@opdiff/harness/checker';
import { BackendAbsent } from '@opdiff/harness/errors';
import { NODE } from './node.ts';
import type { DeviceKind, Platform, Started } from './start.ts';

const OTHER_KIND: DeviceKind = {
  builtIn: NODE.kinds.host.builtIn,
  start: () => Promise.reject(new BackendAbsent('the checking adapter runs only webgpu modules')),
};

/** Runs `start` in a Node whose WebGPU is a checking adapter. */
export async function startChecking(
  profile: CheckerProfile,
  start: (platform: Platform) => Promise<Started>,
): Promise<Started & { readonly device: CheckingDevice }> {
  const adapter = new CheckingAdapter(profile);
  installWebGpu((features) => adapter.open(features));
  const webgpu: DeviceKind = {
    builtIn: NODE.kinds.webgpu.builtIn,
    start: async (module) => ({ device: await adapter.start(module) }),
  };
  try {
    const { device } = await start({ ...NODE, kinds: { host: OTHER_KIND, webgl: OTHER_KIND, webgpu } });
    return { device: device as CheckingDevice };
  } catch (error) {
    throw adapter.explain(error);
  }
}
