import type { DeviceInfo } from '@opdiff/harness/device';
import { BackendAbsent } from '@opdiff/harness/errors';
import type { Flags } from '@opdiff/harness/shell';
import { ErrorLog } from './error-log.ts';
import { Widener } from './widener.ts';

/** A GPUDevice with all of its adapter's features and limits, watched from its first moment. */
export interface Connection {
  readonly gpu: GPU;
  readonly adapter: GPUAdapter;
  readonly device: GPUDevice;
  readonly errors: ErrorLog;
  readonly widener: Widener;
}

export function requestAdapter(gpu: GPU): Promise<GPUAdapter | null> {
  return gpu.requestAdapter({ powerPreference: 'high-performance' });
}

export function isSoftware({ info }: GPUAdapter): boolean {
  const names = `${info.architecture} ${info.device} ${info.description}`;
  return info.isFallbackAdapter || /swiftshader|llvmpipe|lavapipe|basic.render/i.test(names);
}

export function adapterName({ info }: GPUAdapter): string {
  const device = info.device.replaceAll('-', ' ').trim() || `${info.vendor} ${info.architecture}`.trim();
  return info.description === '' ? device : `${device} (${info.description})`;
}

/** For each `GPU` that opdiff chose among drivers, the flags that choose it again. */
export const ADAPTER_FLAGS = new WeakMap<GPU, Flags>();

/** What reports say of the adapter. */
export function adapterFacts({
  gpu,
  adapter,
}: Connection): Pick<DeviceInfo, 'adapter' | 'software' | 'adapterFlags' | 'subgroupSizes'> {
  const { subgroupMinSize: least, subgroupMaxSize: most } = adapter.info;
  return {
    adapter: adapterName(adapter),
    software: isSoftware(adapter),
    adapterFlags: ADAPTER_FLAGS.get(gpu),
    // Without the feature, WebGPU gives 4 and 128 whatever the hardware is.
    subgroupSizes: least && most && adapter.features.has('subgroups') ? [least, most] : undefined,
  };
}

function limitsOf({ limits }: GPUAdapter): Record<string, number> {
  const all: Record<string, number> = {};
  // The limits are getters on the prototype, which only for...in lists.
  for (const name in limits) {
    const value: unknown = Reflect.get(limits, name);
    if (typeof value === 'number') all[name] = value;
  }
  return all;
}

export async function connect(gpu: GPU): Promise<Connection> {
  const adapter = await requestAdapter(gpu);
  if (adapter === null) throw new BackendAbsent('WebGPU has no adapter here');
  const device = await adapter.requestDevice({
    requiredFeatures: [...adapter.features] as GPUFeatureName[],
    requiredLimits: limitsOf(adapter),
  });
  // An adapter gives one device only, so whoever asks it again gets the same one.
  adapter.requestDevice = async () => device;
  return { gpu, adapter, device, errors: new ErrorLog(device), widener: new Widener(device) };
}
