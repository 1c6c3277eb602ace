import { builtin } from '../builtin.ts';
import { project } from '../shared/project.ts';

export const grouped_matmul = builtin<'grouped_matmul'>(({ w, x, y }, _params, plan) => project(plan, y, w, x));
