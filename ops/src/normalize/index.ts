import { ADD_RMS_NORM } from './add-rms-norm.ts';
import { GATED_NORM } from './gated-norm.ts';
import { L2_NORM } from './l2-norm.ts';
import { LAYER_NORM } from './layer-norm.ts';
import { RMS_NORM } from './rms-norm.ts';

export const NORMALIZE_OPS = [RMS_NORM, L2_NORM, GATED_NORM, ADD_RMS_NORM, LAYER_NORM];
