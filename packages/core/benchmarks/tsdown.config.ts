import { defineConfig } from 'tsdown';

// The bundler of the product builds these too: esbuild turns top-level constants into variables, which slows hot loops.
export default defineConfig({
  entry: ['*.ts', '!tsdown.config.ts', { 'product-thread': '../src/models/products/thread.ts' }],
  deps: {
    alwaysBundle: [/^@opdiff\//],
    neverBundle: ['webgpu', 'esbuild', 'playwright-core', 'fast-check', 'ws'],
    onlyBundle: false,
  },
  fixedExtension: false,
  report: false,
  dts: false,
  checks: { pluginTimings: false },
});
