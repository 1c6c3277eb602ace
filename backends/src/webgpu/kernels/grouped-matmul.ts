import { builtin } from '../builtin.ts';
import { project } from '../shared/project.ts';

export const grouped_matmul = builtin<'grouped_matmul'>(({ tokens, groups, rows, cols }, context) =>
  project({ vectors: tokens * groups, rows, cols, groups }, context),
);
