import type { VariantsByOp } from '../variants.ts';
import { cast, headMajor, indexList, paged, positions, scatter, strided, tokenMajor } from './gathers.ts';

export const movementVariants: VariantsByOp = {
  kv_cache_append_head_major: [headMajor],
  kv_cache_append_token_major: [tokenMajor],
  paged_kv_write: [paged],
  cast: [cast],
  strided_copy: [strided],
  scatter_rows: [scatter],
  position_map: [positions],
  index_list: [indexList],
};
