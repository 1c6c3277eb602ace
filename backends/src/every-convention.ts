import type { Accepts } from '@opdiff/harness/device';
import { FLOAT_TYPES, WEIGHT_TYPES } from '@opdiff/harness/dtype';

/** What the built-in backends accept. `ties: 'any'` is left out, since it only asks less of a kernel. */
export const EVERY_CONVENTION: Accepts = {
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
};
