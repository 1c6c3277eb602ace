import { FLOAT_TYPES, WEIGHT_TYPES } from '@opdiff/harness/dtype';
import { siluMul } from './kernels/silu-mul.ts';
import type { WebGpuModule } from './module.ts';

export const webgpuBackend: WebGpuModule = {
  name: 'webgpu',
  kind: 'webgpu',
  accepts: {
    w_type: WEIGHT_TYPES,
    act_type: FLOAT_TYPES,
    cache_type: FLOAT_TYPES,
    from_type: FLOAT_TYPES,
    to_type: FLOAT_TYPES,
    cache_layout: ['head_major', 'token_major'],
    in_place: [false, true],
    strided: [false, true],
    offsets: [true, false],
    frequencies: ['table', 'theta'],
    position_order: ['any', 'consecutive'],
    ties: ['lowest', 'highest'],
  },
  ops: {
    silu_mul: siluMul,
  },
};
