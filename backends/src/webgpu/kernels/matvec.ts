import { builtin } from '../builtin.ts';
import { projectGroups } from '../shared/project.ts';

export const matvec = builtin<'matvec'>(({ rows, cols }, context) =>
  projectGroups({ tokens: 1, groups: 1, rows, cols }, context),
);
