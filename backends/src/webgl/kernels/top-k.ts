import { builtin } from '../builtin.ts';
import { selectLargest } from '../shared/select.ts';

export const top_k = builtin<'top_k'>(({ x, lengths, indices }, { ties }, plan) => {
  selectLargest(plan, indices, x, { lengths, lastWins: ties === 'highest' });
});
