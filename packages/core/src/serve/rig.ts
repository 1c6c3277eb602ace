import type { Engine, EngineDevices } from '@opdiff/contracts/adapter';

/** What the start of a backend leaves, in its own process or page, for contracts to run on. */
export interface Rig {
  adapter?: GPUAdapter;
  gpuDevice?: GPUDevice;
  gl?: WebGL2RenderingContext;
  /** A user's engine, which stands in for the backend's kernels. */
  engine?: Engine<keyof EngineDevices>;
}

/** A process or page serves one backend. */
export const rig: Rig = {};

/** For `createWebGpuDevice` and `createWebGlDevice`. */
export const RIG_HOOKS = {
  onDevice(device: GPUDevice): void {
    rig.gpuDevice = device;
  },
  onContext(gl: WebGL2RenderingContext): void {
    rig.gl = gl;
  },
};
