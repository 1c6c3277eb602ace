import { EVERY_CONVENTION } from '../every-convention.ts';
import * as kernels from './kernels/index.ts';
import type { WebGpuModule } from './module.ts';

export const webgpuBackend: WebGpuModule = {
  name: 'webgpu',
  kind: 'webgpu',
  ...EVERY_CONVENTION,
  ops: { ...kernels },
};
