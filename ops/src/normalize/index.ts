import { GATED_NORM } from './gated-norm.ts';
import { L2_NORM } from './l2-norm.ts';
import { RMS_NORM } from './rms-norm.ts';

export const NORMALIZE_OPS = [RMS_NORM, L2_NORM, GATED_NORM];
