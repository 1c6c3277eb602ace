import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { describe, test } from 'vitest';

const named = process.env.OPDIFF_GOLDEN;
const folder = named ? resolve(named) : resolve(import.meta.dirname, '../../../shared/golden');

if (named && !existsSync(folder)) throw new Error(`OPDIFF_GOLDEN names ${folder}, which does not exist`);

export const hasGolden = existsSync(folder);

/** The path of a file of golden data. Call it inside `describeGolden`. */
export function goldenPath(...parts: string[]): string {
  return join(folder, ...parts);
}

/** `describe`, for tests that read golden data. Without that data it is one skip that says so. */
export function describeGolden(title: string, declare: () => void): void {
  if (hasGolden) {
    describe(title, declare);
    return;
  }
  const reason = 'no golden data: set OPDIFF_GOLDEN to its folder';
  console.warn(`SKIP ${title}: ${reason}`);
  test(title, ({ skip }) => skip(reason));
}
