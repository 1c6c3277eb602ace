import { builtin } from '../builtin.ts';
import { projectGroups } from '../shared/project.ts';

export const matmul = builtin<'matmul'>((params, context) => projectGroups({ ...params, groups: 1 }, context));
