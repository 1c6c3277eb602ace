// Users copy clients into their own projects. released/ has early ones, unchanged, which know none of the wire's additions.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, runForReport, runProgram, tempFolder } from '../support/cli.ts';

import { printed } from '../support/modules.ts';
import { findPython, hasCargo } from '../support/toolchains.ts';
import { execSource } from './support.ts';

const FULL = process.env.OPDIFF_FULL === '1';
const RELEASED = join(ROOT, 'test/wire/released');
const python = findPython();

async function statusesOf(source: string, ids: string[]): Promise<string[]> {
  const { report } = await runForReport(['run', '--backend', source, ...ids.flatMap((id) => ['--case', id])]);
  expect(report.notes).toContainEqual(expect.objectContaining({ text: expect.stringContaining('no guard bands') }));
  return report.results.map(({ status }) => status);
}

test.skipIf(python === undefined)('an early Python client gets its verdicts, and a note', async () => {
  const ids = ['matvec:rows=3,cols=5,strided=true', 'matvec:rows=4,cols=5', 'matvec:rows=9,cols=5'];
  expect(await statusesOf(execSource(python, '-B', join(RELEASED, 'backend.py')), ids)).toEqual([
    'pass',
    'fail',
    'skip',
  ]);
});

test.runIf(FULL && hasCargo())('so does an early Rust client', async () => {
  const program = join(tempFolder(), 'kernels');
  const built = await runProgram('rustc', ['--edition', '2021', join(RELEASED, 'main.rs'), '-o', program]);
  expect(built.status, printed(built)).toBe(0);
  const ids = ['matvec:rows=3,cols=65', 'silu_mul:count=257', 'rms_norm:has_weight=false'];
  expect(await statusesOf(execSource(program), ids)).toEqual(['pass', 'pass', 'pass']);
});
