import { SiluMul } from './silu-mul.ts';

export const pointwiseOps = { silu_mul: new SiluMul() };
