import { GatedNorm } from './gated-norm.ts';
import { L2Norm } from './l2-norm.ts';
import { RmsNorm } from './rms-norm.ts';

export const normalizeOps = { rms_norm: new RmsNorm(), l2_norm: new L2Norm(), gated_norm: new GatedNorm() };
