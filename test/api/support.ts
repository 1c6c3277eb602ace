import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { defineBackend } from 'opdiff';
import { ROOT, type RunOptions, runProgram, tempFolder } from '../support/cli.ts';

/** A matvec that sums the columns up to `end`. */
export function matvecBackend(name: string, end = (cols: number) => cols) {
  return defineBackend({
    name,
    ops: {
      matvec({ w, x, y }, { rows, cols }) {
        for (let row = 0; row < rows; row++) {
          let sum = 0;
          for (let col = 0; col < end(cols); col++) sum += w[row * cols + col] * x[col];
          y[row] = sum;
        }
      },
    },
  });
}

export const tailDropped = matvecBackend('no-tail', (cols) => cols - (cols % 4));

/** A user's project, in which `opdiff` and `vitest` are this repository's. */
export function linkedProject(files: Readonly<Record<string, string>> = {}): string {
  const folder = tempFolder({ 'package.json': '{ "type": "module" }', ...files });
  mkdirSync(join(folder, 'node_modules'));
  symlinkSync(ROOT, join(folder, 'node_modules/opdiff'));
  symlinkSync(join(ROOT, 'node_modules/vitest'), join(folder, 'node_modules/vitest'));
  return folder;
}

export const VITEST = join(ROOT, 'node_modules/vitest/vitest.mjs');

/** Runs a project's tests. Gives each file's outcome by its name, and what the verbose reporter printed. */
export async function runVitest(args: readonly string[], options: RunOptions & { cwd: string }) {
  const reporters = ['--reporter=verbose', '--reporter=json', '--outputFile.json=results.json'];
  const env = { NO_COLOR: '1', ...options.env };
  const outcome = await runProgram(process.execPath, [VITEST, 'run', ...reporters, ...args], { ...options, env });
  const { testResults } = JSON.parse(readFileSync(join(options.cwd, 'results.json'), 'utf8'));
  const files = Object.fromEntries(testResults.map((file) => [file.name.slice(options.cwd.length + 1), file]));
  return { ...outcome, files };
}
