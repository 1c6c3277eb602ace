// Try: opdiff run quick_gelu --backend examples/own-op/kernels.ts
import { defineBackend } from 'opdiff';
import { QuickGelu } from './quick-gelu.ts';

export default defineBackend({
  name: 'own-op-example',
  specs: [QuickGelu],
  ops: {
    quick_gelu({ x, y }, { count, slope }): void {
      for (let i = 0; i < count; i++) y[i] = x[i] / (1 + Math.exp(-slope * x[i]));
    },
  },
});
