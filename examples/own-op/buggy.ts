// The exponential has lost its minus sign. Try: opdiff run quick_gelu --backend examples/own-op/buggy.ts
import { defineBackend } from 'opdiff';
import { QuickGelu } from './quick-gelu.ts';

export default defineBackend({
  name: 'own-op-buggy',
  specs: [QuickGelu],
  ops: {
    quick_gelu({ x, y }, { count, slope }): void {
      for (let i = 0; i < count; i++) y[i] = x[i] / (1 + Math.exp(slope * x[i]));
    },
  },
});
