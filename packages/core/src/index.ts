// The package `opdiff` in Node. Importing it loads no op, no backend and no native code.
export { type RunOptions, run } from './api/run.ts';
export { loudSkip } from './loud-skip.ts';
export * from './portable.ts';
