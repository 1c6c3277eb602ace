import { builtin } from '../builtin.ts';
import { project } from '../shared/project.ts';

export const expert_matmul = builtin<'expert_matmul'>(({ tokens, picks, rows, cols, shared_input }, context) =>
  project({ vectors: tokens * picks, rows, cols, sharers: shared_input ? picks : 1 }, context),
);
