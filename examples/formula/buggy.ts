// The variance is torch.var's, over cols − 1. Try: opdiff run add_norm_project --backend examples/formula/buggy.ts
import { defineBackend } from 'opdiff';
import { AddNormProject } from './add-norm-project.ts';
import { addNormProject } from './kernels.ts';

export default defineBackend({
  name: 'formula-buggy',
  specs: [AddNormProject],
  ops: { add_norm_project: addNormProject(1) },
});
