import { builtin } from '../builtin.ts';
import { project } from '../shared/project.ts';

export const groupedMatmul = builtin<'grouped_matmul'>(({ tokens, groups, rows, cols }, context) =>
  project({ vectors: tokens * groups, rows, cols, groups }, context),
);
