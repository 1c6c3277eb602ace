import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { BackendAbsent } from '@opdiff/harness/errors';
import { expect, test } from 'vitest';
import { tempFolder } from '../../../test/support/cli.ts';
import { findChromium } from './find-chromium.ts';

/** A platform without usual places, so that this machine's own Chromium is out of sight. */
const BARE = 'aix';

function folderWithPrograms(...names: string[]): string {
  const folder = tempFolder({ chromium: 'not a program', ...Object.fromEntries(names.map((name) => [name, ''])) });
  for (const name of names) chmodSync(join(folder, name), 0o755);
  return folder;
}

test('takes the first browser on PATH that can be run', () => {
  const PATH = folderWithPrograms('google-chrome', 'microsoft-edge');
  expect(findChromium({ PATH }, BARE)).toBe(join(PATH, 'google-chrome'));
});

test('OPDIFF_CHROMIUM names a path or a command', () => {
  const PATH = folderWithPrograms('google-chrome', 'mine');
  expect(findChromium({ PATH, OPDIFF_CHROMIUM: join(PATH, 'mine') })).toBe(join(PATH, 'mine'));
  expect(findChromium({ PATH, OPDIFF_CHROMIUM: 'mine' })).toBe(join(PATH, 'mine'));
});

test('with OPDIFF_CHROMIUM set, nothing else is tried', () => {
  const PATH = folderWithPrograms('google-chrome');
  for (const named of [join(PATH, 'missing'), PATH]) {
    expect(() => findChromium({ PATH, OPDIFF_CHROMIUM: named })).toThrow(`no Chromium at ${named}`);
  }
});

test('without a browser the backend is absent, with the command that mends it', () => {
  const find = () => findChromium({ PATH: folderWithPrograms() }, BARE);
  expect(find).toThrow(BackendAbsent);
  expect(find).toThrow('apt-get install -y chromium');
});
