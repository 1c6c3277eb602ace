import { EVERY_CONVENTION } from '../every-convention.ts';
import type { HostModule } from '../host/kernel.ts';
import * as kernels from './kernels/index.ts';

/** Every op in f32 arithmetic on typed arrays. It shares no arithmetic and no decoder with the reference. */
export const cpuBackend: HostModule = {
  name: 'cpu',
  ...EVERY_CONVENTION,
  ops: { ...kernels },
};
