import { builtin } from '../builtin.ts';

export const cast = builtin<'cast'>(({ x, y }, _params, plan) => plan.copy(y, x));
