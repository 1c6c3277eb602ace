import { ACTIVATION } from './activation.ts';
import { CLAMPED_SWIGLU } from './clamped-swiglu.ts';
import { ELEMENTWISE } from './elementwise.ts';
import { GLU } from './glu.ts';
import { SILU_MUL } from './silu-mul.ts';

export const POINTWISE_OPS = [SILU_MUL, CLAMPED_SWIGLU, GLU, ACTIVATION, ELEMENTWISE];
