import { builtin } from '../builtin.ts';
import { project } from '../shared/project.ts';

export const groupedMatmul = builtin<'grouped_matmul'>(({ w, x, y }, _params, plan) => project(plan, y, w, x));
