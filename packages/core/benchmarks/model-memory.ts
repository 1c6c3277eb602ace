// Runs `opdiff model` on real-size presets, and prints the peak memory of all its processes together. Linux only.
// Usage: npm run benchmark:memory [-- the arguments of one `opdiff model` run]
import { measure } from './support/measure.ts';

const firstLayers = (count: number): string[] => ['--layers', [...new Array(count).keys()].join()];
const RUNS = [
  ['qwen3.5-0.8b', '--w-type', 'q4_k_m', '--prompt-length', '8'],
  ['deepseek-v4-flash', '--layers', '2', '--prompt-length', '2'],
  ...[4, 8, 16].map((count) => ['lfm2-350m', '--w-type', 'q8_0', '--prompt-length', '1', ...firstLayers(count)]),
];

for (const args of process.argv.length > 2 ? [process.argv.slice(2)] : RUNS) await measure(args);
