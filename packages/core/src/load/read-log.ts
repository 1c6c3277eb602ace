// Under `--watch`, each process of a run lists the files that users' modules read, for the process that watches.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Plugin } from 'esbuild';
import { builtFile } from '../built-files.ts';

/** The path of the list. It is set only under `--watch`. */
export const READ_LOG_VARIABLE = 'OPDIFF_READ_LOG';

/** One line of the list. A file that a module writes itself is not watched, or each run would start the next. */
export interface FileUse {
  readonly path: string;
  /** As it was before it was read. */
  readonly stamp: string;
  readonly written: boolean;
}

const NOT_THE_USERS = /[\\/]node_modules[\\/]|^\/(dev|proc|sys)\/|[\\/]opdiff-\w+[\\/]bundle\.mjs$/;
const READERS = ['readFile', 'readFileSync', 'createReadStream'];
const WRITERS = ['writeFile', 'writeFileSync', 'appendFile', 'appendFileSync', 'createWriteStream'];
const OPENERS = ['open', 'openSync'];

const log = process.env[READ_LOG_VARIABLE];
const noted = new Set<string>();
let isPatched = false;

/** Differs once the file has been changed, replaced, made or removed. */
export function stampOf(path: string): string {
  try {
    const stats = fs.statSync(path);
    return stats.isFile() ? `${stats.mtimeMs} ${stats.size} ${stats.ino}` : 'none';
  } catch {
    return 'none';
  }
}

function note(file: unknown, written = false): void {
  const given = file instanceof URL && file.protocol === 'file:' ? fileURLToPath(file) : file;
  if (log === undefined || typeof given !== 'string' || given === log) return;
  const path = resolve(given);
  if (NOT_THE_USERS.test(path) || path.startsWith(builtFile('.')) || noted.has(`${written} ${path}`)) return;
  noted.add(`${written} ${path}`);
  fs.appendFileSync(log, `${JSON.stringify({ path, stamp: stampOf(path), written } satisfies FileUse)}\n`);
}

function opensToWrite(flags: unknown): boolean {
  const { O_WRONLY, O_RDWR } = fs.constants;
  return typeof flags === 'string' ? /[wa+]/.test(flags) : (Number(flags) & (O_WRONLY | O_RDWR)) !== 0;
}

/** From now on, lists the files that this process opens through `node:fs`. */
export function logFileUse(): void {
  if (log === undefined || isPatched) return;
  isPatched = true;
  for (const api of [fs, fs.promises]) {
    for (const name of [...READERS, ...WRITERS, ...OPENERS].filter((each) => each in api)) {
      const apply = (original: () => unknown, self: unknown, args: unknown[]): unknown => {
        note(args[0], OPENERS.includes(name) ? opensToWrite(args[1]) : WRITERS.includes(name));
        return Reflect.apply(original, self, args);
      };
      Reflect.set(api, name, new Proxy(Reflect.get(api, name), { apply }));
    }
  }
  syncBuiltinESMExports();
}

/** Lists a bundle's files as they load, so also those of one that does not compile, and imports that do not exist yet. */
const importLogger: Plugin = {
  name: 'log-imports',
  setup(build) {
    build.onResolve({ filter: /^\./ }, ({ path, resolveDir }) => {
      const file = resolve(resolveDir, path.replace(/\?raw$/, ''));
      for (const each of [file, `${file}.js`, `${file.replace(/\.js$/, '')}.ts`]) note(each);
      return undefined;
    });
    build.onLoad({ filter: /./ }, ({ path }) => void note(path));
  },
};

export const LOG_IMPORTS: readonly Plugin[] = log === undefined ? [] : [importLogger];
