import { defineConfig, type UserConfig } from 'tsdown';

const common: UserConfig = { fixedExtension: false, report: false, logLevel: 'warn' };

/** One file that a browser loads as it is. */
function browserBundle(entry: Record<string, string>, options: UserConfig): UserConfig {
  return {
    ...common,
    entry,
    platform: 'browser',
    target: 'esnext',
    dts: false,
    deps: { alwaysBundle: [/./], onlyBundle: false },
    outputOptions: { codeSplitting: false },
    ...options,
  };
}

export default defineConfig([
  {
    ...common,
    entry: {
      cli: 'packages/cli/src/main.ts',
      index: 'packages/core/src/index.ts',
      worker: 'packages/core/src/worker.ts',
      job: 'packages/core/src/job.ts',
      'browser-keeper': 'backends/src/browser/keeper.ts',
    },
    platform: 'node',
    target: 'node20',
    // Folds the private workspaces' types into the published ones.
    dts: { eager: true },
  },
  // Not minified: gpu.js compiles kernels from the text of their functions.
  browserBundle(
    { page: 'packages/core/src/page.ts' },
    { minify: false, copy: [{ from: 'node_modules/gpu.js/LICENSE', to: 'dist', rename: 'gpu.js.LICENSE' }] },
  ),
  browserBundle({ 'report-viewer': 'reports/src/viewer/main.ts' }, { minify: true }),
  { ...common, entry: { setup: 'ci/src/setup/main.ts' }, outDir: 'ci/dist', dts: false },
]);
