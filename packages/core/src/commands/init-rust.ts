/** What `opdiff init rust` adds to its template: where the crate lies. */
import { existsSync } from 'node:fs';
import { dirname, join, relative, resolve, sep } from 'node:path';
import { UsageError } from '@opdiff/harness/errors';
import { builtFile } from '../built-files.ts';

/** As the template has it. */
const INSTALLED = 'node_modules/opdiff/clients/rust';

/** Relative and through any link, so that it holds on every machine that has run `npm install`. */
function installedCrate(folder = resolve('.')): string | undefined {
  const crate = join(folder, INSTALLED);
  if (existsSync(join(crate, 'Cargo.toml'))) return relative('.', crate).replaceAll(sep, '/');
  return dirname(folder) === folder ? undefined : installedCrate(dirname(folder));
}

/** A string of JSON is one of TOML too. */
const cratePath = (): string => JSON.stringify(installedCrate() ?? builtFile('../clients/rust'));

export function withCratePath(template: string): string {
  return template.replace(`"${INSTALLED}"`, cratePath);
}

export function refuseExistingCrate(): void {
  if (!existsSync('Cargo.toml')) return;
  throw new UsageError(`init overwrites nothing, and this folder has Cargo.toml. Use an empty folder, or add to your own crate:
  under [dev-dependencies]  opdiff = { path = ${cratePath()} }
  in tests/                 a file like ${builtFile('../packages/cli/templates/rust/tests/kernels.rs')}`);
}

export function rustAdvice(): string {
  const portable = `Cargo.toml names a folder of this machine. Before you commit it, install opdiff's tarball here with npm,
and change that path to "${INSTALLED}".
`;
  return `Run its test:\n  cargo test\n${installedCrate() === undefined ? portable : ''}`;
}
