import { builtin } from '../builtin.ts';
import { project } from '../shared/project.ts';

export const matmul = builtin<'matmul'>(({ tokens, rows, cols }, context) =>
  project({ vectors: tokens, rows, cols }, context),
);
