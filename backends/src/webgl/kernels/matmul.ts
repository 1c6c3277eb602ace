import { builtin } from '../builtin.ts';
import { project } from '../shared/project.ts';
import { withAxis } from '../view.ts';

export const matmul = builtin<'matmul'>(({ w, x, y }, _params, plan) =>
  project(plan, withAxis(y, 1), w, withAxis(x, 1)),
);
