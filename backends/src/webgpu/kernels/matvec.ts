import { builtin } from '../builtin.ts';
import { project } from '../shared/project.ts';

export const matvec = builtin<'matvec'>(({ rows, cols }, context) => project({ vectors: 1, rows, cols }, context));
