import { builtin } from '../builtin.ts';
import { projectGroups } from '../shared/project.ts';

export const groupedMatmul = builtin<'grouped_matmul'>(projectGroups);
