import { builtin } from '../builtin.ts';
import { sliced } from '../view.ts';

export const kv_cache_append_token_major = builtin<'kv_cache_append_token_major'>(
  ({ cache_k, cache_v, new_k, new_v }, { cache_len, new_tokens }, plan) => {
    plan.copy(sliced(cache_k, cache_len, new_tokens), new_k);
    plan.copy(sliced(cache_v, cache_len, new_tokens), new_v);
  },
);
