import { BackendAbsent } from '@opdiff/harness/errors';
import { type Connection, connect } from './connection.ts';

/** Where `navigator.gpu` gets a device from when it is asked before any backend has started. */
export interface GpuSource {
  open(): Promise<GPU>;
  languageFeatures(): WGSLLanguageFeatures;
}

/** A `navigator.gpu` that leads to the device of the latest backend, even if it is asked before that starts. */
class SharedGpu {
  readonly source: GpuSource;
  private latest: Promise<Connection> | undefined;
  private unclaimed = false;

  constructor(source: GpuSource) {
    this.source = source;
  }

  get wgslLanguageFeatures(): WGSLLanguageFeatures {
    return this.source.languageFeatures();
  }

  getPreferredCanvasFormat(): GPUTextureFormat {
    return 'rgba8unorm';
  }

  async requestAdapter(): Promise<GPUAdapter> {
    if (this.latest === undefined) {
      this.latest = this.source.open().then(connect);
      this.unclaimed = true;
    }
    return (await this.latest).adapter;
  }

  claim(gpu: GPU, features: readonly string[]): Promise<Connection> {
    const early = this.unclaimed ? this.latest : undefined;
    this.unclaimed = false;
    this.latest = early?.then((connection) => requireFeatures(connection, features)) ?? connect(gpu);
    return this.latest;
  }
}

function requireFeatures(connection: Connection, features: readonly string[]): Connection {
  const missing = features.filter((feature) => !connection.device.features.has(feature));
  if (missing.length === 0) return connection;
  throw new BackendAbsent(
    `the module asked for an adapter while it was imported, before its features were known, and that adapter lacks ` +
      `${missing.join(' and ')}. Ask for it in setup(), or name a driver that has them in VK_ICD_FILENAMES`,
  );
}

let shared: SharedGpu | undefined;

export function installNavigatorGpu(source: GpuSource): SharedGpu {
  if (shared === undefined) {
    shared = new SharedGpu(source);
    Object.defineProperty(navigator, 'gpu', { value: shared, configurable: true, writable: true, enumerable: true });
  }
  return shared;
}

/** The device that a module took while it was imported, or else a new one. `navigator.gpu` leads to it from now on. */
export async function claimConnection(gpu: GPU, features: readonly string[]): Promise<Connection> {
  const real = gpu instanceof SharedGpu ? await gpu.source.open() : gpu;
  const source = { open: async () => real, languageFeatures: () => real.wgslLanguageFeatures };
  return installNavigatorGpu(source).claim(real, features);
}
