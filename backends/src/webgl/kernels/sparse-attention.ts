import { builtin } from '../builtin.ts';
import { attend, scoresFit } from '../shared/attend.ts';
import { withAxis } from '../view.ts';

export const sparse_attention = builtin<'sparse_attention'>(
  ({ q, kv, indices, sinks, y }, { picks, scale }, plan) => {
    const oneHead = withAxis(kv, 1);
    attend(plan, { q, keys: oneHead, values: oneHead, sinks, y, scale }, indices, picks);
  },
  ({ tokens, heads, picks }) => scoresFit(tokens, heads, picks),
);
