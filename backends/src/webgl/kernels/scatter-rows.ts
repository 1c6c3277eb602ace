import { builtin } from '../builtin.ts';
import { withAxis } from '../view.ts';

export const scatter_rows = builtin<'scatter_rows'>(({ x, targets, cache }, _params, plan) => {
  plan.scatter(withAxis(cache, 1), withAxis(x, 1), targets);
});
