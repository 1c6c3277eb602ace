import type { CheckerProfile } from '@opdiff/harness/checker';
import { CheckingQueue } from './queue.ts';
import type { Watcher } from './watcher.ts';

/** Features that add to WGSL what the checking adapter cannot run. A module that can do without them is checked so. */
const UNCOVERED_FEATURE = /^(chromium-|atomic-vec2|subgroup-size-control)/;
/** A module may have other shaders for an adapter that lacks these. */
const SHADER_FEATURES: readonly string[] = ['shader-f16', 'subgroups'];

function featuresOf(features: Iterable<string>, watcher: Watcher): GPUSupportedFeatures {
  const set = new Set(features);
  set.has = (feature) => {
    const has = Set.prototype.has.call(set, feature);
    if (has && SHADER_FEATURES.includes(feature)) watcher.askedFeatures.add(feature);
    return has;
  };
  return set;
}

function infoOf({ subgroupSize }: CheckerProfile, watcher: Watcher): object {
  const size = (): number => {
    watcher.readsSize = true;
    return subgroupSize;
  };
  return {
    vendor: 'opdiff',
    architecture: 'checker',
    device: 'checking adapter',
    description: '',
    isFallbackAdapter: false,
    get subgroupMinSize(): number {
      return size();
    },
    get subgroupMaxSize(): number {
      return size();
    },
  };
}

/** A device's own properties are fixed, so a stand-in takes its place. Dawn's methods still get the device itself. */
function withProperties(device: GPUDevice, properties: object): GPUDevice {
  const standIn = Object.create(GPUDevice.prototype, Object.getOwnPropertyDescriptors(properties));
  for (const name of [...Object.getOwnPropertyNames(device), ...Object.getOwnPropertyNames(GPUDevice.prototype)]) {
    if (Object.hasOwn(standIn, name) || name === 'constructor') continue;
    const value: unknown = Reflect.get(device, name);
    const forwarded =
      typeof value === 'function'
        ? { value: value.bind(device), writable: true }
        : { get: () => Reflect.get(device, name), set: (given: unknown) => Reflect.set(device, name, given) };
    Object.defineProperty(standIn, name, { ...forwarded, configurable: true, enumerable: true });
  }
  return standIn;
}

function checkingAdapter(adapter: GPUAdapter, profile: CheckerProfile, watcher: Watcher): GPUAdapter {
  const info = infoOf(profile, watcher);
  const offered = [...adapter.features].filter(
    (feature) => !UNCOVERED_FEATURE.test(feature) && !profile.without?.includes(feature),
  );
  const properties = {
    info,
    features: featuresOf(offered, watcher),
    limits: adapter.limits,
    async requestDevice(descriptor?: GPUDeviceDescriptor): Promise<GPUDevice> {
      const device = await adapter.requestDevice(descriptor);
      new CheckingQueue(device, watcher);
      return withProperties(device, { adapterInfo: info, features: featuresOf(device.features, watcher) });
    },
  };
  return Object.create(GPUAdapter.prototype, Object.getOwnPropertyDescriptors(properties));
}

/**
 * A WebGPU whose compute shaders run as JavaScript, with every access watched. Each call goes to `validator` first,
 * which makes all objects and raises all errors. What that computes, if anything, is never seen.
 */
export function checkingGpu(validator: GPU, profile: CheckerProfile, watcher: Watcher): GPU {
  return {
    __brand: 'GPU',
    wgslLanguageFeatures: validator.wgslLanguageFeatures,
    getPreferredCanvasFormat: () => 'rgba8unorm',
    async requestAdapter(options) {
      const adapter = await validator.requestAdapter(options);
      return adapter && checkingAdapter(adapter, profile, watcher);
    },
  };
}
