import { defineConfig } from 'tsdown';

export default defineConfig({
  entry: {
    cli: 'packages/cli/src/main.ts',
    index: 'packages/core/src/index.ts',
    worker: 'packages/core/src/worker.ts',
  },
  platform: 'node',
  target: 'node20',
  fixedExtension: false,
  // Folds the private workspaces' types into the published ones.
  dts: { eager: true },
  report: false,
  logLevel: 'warn',
});
