import { lstat, readdir, readFile } from 'node:fs/promises';
import { extname, join, relative } from 'node:path';
import { UsageError } from '@opdiff/harness/errors';
import { writeAtomically, writeTogether } from '@opdiff/harness/node/output';
import { shellCommand } from '@opdiff/harness/shell';
import { unknownName } from '@opdiff/harness/suggest';
import { builtFile } from '../built-files.ts';
import { refuseExistingCrate, rustAdvice, withCratePath } from './init-rust.ts';

/** For each folder of templates/, what `--backend` then takes. */
const SOURCES: Readonly<Record<string, string>> = {
  host: './host-backend.ts',
  wgsl: './wgsl-backend.ts',
  webgl: './webgl-backend.ts',
  python: 'exec:python3 python_backend.py',
  torch: 'exec:python3 torch_backend.py',
};

const KINDS = [...Object.keys(SOURCES), 'rust'];

const NEEDS: Readonly<Record<string, string>> = { python: 'numpy', torch: 'numpy and torch' };

/** The commands that run a template's test. */
function testCommands(kind: string): string[][] {
  if (kind !== 'torch') {
    return [
      ['npm', 'install', '--save-dev', 'vitest'],
      ['npx', 'vitest', 'run'],
    ];
  }
  const client = builtFile('../clients/python');
  const nearby = relative('.', client);
  return [
    ['python3', '-m', 'pip', 'install', 'pytest', nearby.startsWith('..') ? client : `./${nearby}`],
    ['python3', '-m', 'pytest'],
  ];
}

async function refuseExisting(files: readonly string[]): Promise<void> {
  const found = await Promise.all(files.map((file) => lstat(file).catch(() => undefined)));
  const taken = files.filter((_, index) => found[index] !== undefined);
  if (taken.length === 0) return;
  throw new UsageError(
    `init overwrites nothing, and this folder has ${taken.join(', ')}. Rename, or use another folder`,
  );
}

function advice(kind: string): string {
  if (kind === 'rust') return rustAdvice();
  return `Check it${kind in NEEDS ? ` (it needs ${NEEDS[kind]})` : ''}:
  ${shellCommand(['npx', 'opdiff', 'run', '--backend', SOURCES[kind]])}
Or run its test:
${testCommands(kind)
  .map((words) => `  ${shellCommand(words)}\n`)
  .join('')}`;
}

/** Copies a template into the working folder: all of its files, or none. Gives what to tell the user. */
export async function writeTemplate(kind: string): Promise<string> {
  if (!KINDS.includes(kind)) throw unknownName('kind of backend', kind, KINDS);
  const folder = builtFile(`../packages/cli/templates/${kind}`);
  const files = (await readdir(folder, { recursive: true })).filter((name) => extname(name) !== '').sort();
  if (kind === 'rust') refuseExistingCrate();
  await refuseExisting(files);
  await writeTogether('.', files, async () => {
    for (const file of files) {
      const text = await readFile(join(folder, file), 'utf8');
      await writeAtomically('the template', file, file === 'Cargo.toml' ? withCratePath(text) : text);
    }
  });
  return `${files.map((file) => `wrote ${file}\n`).join('')}\n${advice(kind)}`;
}
