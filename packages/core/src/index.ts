// The package `opdiff` in Node. Importing it loads no op, no backend and no native code.

export { loudSkip } from './api/loud-skip.ts';
export type { RunOptions } from './api/options.ts';
export { run } from './api/run.ts';
export { wgsl } from './api/wgsl-file.ts';
export * from './portable.ts';
