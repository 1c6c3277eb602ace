import { BackendAbsent } from '@opdiff/harness/errors';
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
