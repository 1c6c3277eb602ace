import { builtin } from '../builtin.ts';
import { project } from '../shared/project.ts';

export const expert_matmul = builtin<'expert_matmul'>(({ w, x, ids, y }, _params, plan) => project(plan, y, w, x, ids));
