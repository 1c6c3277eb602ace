import { builtin } from '../builtin.ts';
import { sliced, transposed } from '../view.ts';

export const kv_cache_append_head_major = builtin<'kv_cache_append_head_major'>(
  ({ cache_k, cache_v, new_k, new_v }, { cache_len, new_tokens }, plan) => {
    plan.copy(transposed(sliced(transposed(cache_k), cache_len, new_tokens)), new_k);
    plan.copy(transposed(sliced(transposed(cache_v), cache_len, new_tokens)), new_v);
  },
);
