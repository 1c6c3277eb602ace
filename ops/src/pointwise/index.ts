import { Activation } from './activation.ts';
import { ClampedSwiglu } from './clamped-swiglu.ts';
import { Elementwise } from './elementwise.ts';
import { SiluMul } from './silu-mul.ts';

export const pointwiseOps = {
  silu_mul: new SiluMul(),
  clamped_swiglu: new ClampedSwiglu(),
  activation: new Activation(),
  elementwise: new Elementwise(),
};
