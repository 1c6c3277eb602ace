import { EVERY_CONVENTION } from '../every-convention.ts';
import * as kernels from './kernels/index.ts';
import type { WebGlModule } from './types.ts';

/** Our gpu.js kernels. Importing them loads neither gpu.js nor anything of a page. */
export const webglBackend: WebGlModule = {
  name: 'webgl',
  kind: 'webgl',
  ...EVERY_CONVENTION,
  ops: { ...kernels },
};
