import { defineConfig, type UserConfig } from 'tsdown';
import { buildSimd } from './harness/simd/build.ts';

/** What users import. */
const LIBRARIES = { index: 'packages/core/src/index.ts', vitest: 'packages/vitest/src/index.ts' };

/** What runs as a process or thread of its own. */
const PROGRAMS = {
  cli: 'packages/cli/src/main.ts',
  worker: 'packages/core/src/serve/worker.ts',
  job: 'packages/core/src/suites/job.ts',
  'product-thread': 'packages/core/src/models/products/thread.ts',
  'client-thread': 'backends/src/exec/client-thread.ts',
  'browser-keeper': 'backends/src/browser/keeper.ts',
};

/** Only `opdiff mutants` loads the honest variants, and never in a page. */
const HONEST = /\.honest\.ts$/;

/** Each file costs a process about 2 ms to load, so modules that nearly every run needs share a few chunks. */
const CHUNKS = [
  {
    name: 'base',
    test: /harness.src.(errors|suggest|validate)\.|remote.(peer|frame)\.|core.src.built-files\.|(module-file|exec.source)\./,
  },
  {
    name: 'cases',
    test: /harness.src.((?!spec\.)\w[\w-]*|trial.(draw|memory)|plan.history)\.ts|backends.src.(validate-module|kernel-table)\./,
  },
  // A chunk also takes what its modules import, unless an earlier one has it.
  { name: 'formulas', test: /harness.(simd|src.bounds|src.formula)[\\/]/ },
  { name: 'verdicts', test: /harness.src.((run|trial).[\w-]+|diagnose.(group|match))\.ts/ },
  { name: 'ops', test: /ops.src.index\.ts/ },
  { name: 'honest', test: HONEST },
];

const common: UserConfig = {
  fixedExtension: false,
  report: false,
  dts: false,
  // A build without types leaves the last ones in place.
  clean: ['dist/*.js'],
  checks: { pluginTimings: false },
};

/** One file that a browser loads as it is. */
const forBrowser: UserConfig = {
  ...common,
  platform: 'browser',
  target: 'esnext',
  deps: { alwaysBundle: [/./], neverBundle: [HONEST], onlyBundle: false },
  outputOptions: { codeSplitting: false },
};

const code: UserConfig[] = [
  {
    ...common,
    entry: { ...LIBRARIES, ...PROGRAMS },
    outputOptions: { codeSplitting: { groups: CHUNKS } },
    // Every process needs it, and a package of its own would cost each a few milliseconds.
    deps: { onlyBundle: ['leven'] },
    copy: [{ from: 'node_modules/leven/license', to: 'dist', rename: 'leven.LICENSE' }],
  },
  {
    ...forBrowser,
    entry: { page: 'packages/core/src/serve/page.ts' },
    // gpu.js compiles kernels from the text of their functions.
    minify: false,
    copy: [{ from: 'node_modules/gpu.js/LICENSE', to: 'dist', rename: 'gpu.js.LICENSE' }],
  },
  {
    ...forBrowser,
    entry: { portable: 'packages/core/src/portable.ts' },
    // Only a page that calls `wgsl()` needs the parser.
    deps: { ...forBrowser.deps, alwaysBundle: [/^(?!wesl)/], neverBundle: [HONEST, /^wesl/] },
    outputOptions: { chunkFileNames: 'portable-[name].js' },
  },
  { ...forBrowser, entry: { 'report-viewer': 'reports/src/viewer/main.ts' }, minify: true },
  { ...common, entry: { setup: 'ci/src/setup/main.ts' }, outDir: 'ci/dist' },
];

const types: UserConfig = {
  ...common,
  entry: LIBRARIES,
  clean: ['dist/*.d.ts'],
  // `eager` folds the private workspaces' types into the published ones.
  dts: { eager: true, emitDtsOnly: true },
};

export default defineConfig(async ({ dts }) => {
  await buildSimd();
  return dts === false ? code : [...code, types];
});
