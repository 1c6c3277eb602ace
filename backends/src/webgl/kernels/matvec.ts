import { builtin } from '../builtin.ts';
import { project } from '../shared/project.ts';

export const matvec = builtin<'matvec'>(({ w, x, y }, _params, plan) => project(plan, y, w, x));
