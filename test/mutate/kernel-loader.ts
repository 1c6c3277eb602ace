import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { HostModule } from '@opdiff/backends/host/kernel';
import { buildSync, transformSync } from 'esbuild';
import { countLoopSteps } from './mutations.ts';

export const CPU_FOLDER = resolve('backends/src/cpu');
const ENTRY = resolve(CPU_FOLDER, 'index.ts');

type Exports = Record<string, unknown>;
type Compiled = (module: { exports: Exports }, require: (name: string) => Exports, step: () => void) => void;

/** Loads the cpu backend from its source, with one file's text replaced. */
export class KernelLoader {
  /** What is left of the current case's loop steps. */
  steps = Infinity;
  private readonly compiled = new Map<string, Compiled>();
  private readonly outside = new Map<string, Exports>();

  private readonly step = (): void => {
    if (--this.steps < 0) throw new Error('an endless loop');
  };

  load(changed?: { readonly file: string; readonly text: string }): HostModule {
    const loaded = new Map<string, Exports>();
    const loadFile = (file: string): Exports => {
      const known = loaded.get(file);
      if (known !== undefined) return known;
      const module = { exports: {} };
      const run = file === changed?.file ? compile(countLoopSteps(changed.text)) : this.original(file);
      const require = (name: string): Exports => {
        const path = resolve(dirname(file), name);
        return name.startsWith('.') && path.startsWith(CPU_FOLDER) ? loadFile(path) : this.bundled(name, file);
      };
      run(module, require, this.step);
      loaded.set(file, module.exports);
      return module.exports;
    };
    return loadFile(ENTRY).cpuBackend as HostModule;
  }

  private original(file: string): Compiled {
    const compiled = this.compiled.get(file) ?? compile(countLoopSteps(readFileSync(file, 'utf8')));
    this.compiled.set(file, compiled);
    return compiled;
  }

  /** What the kernels import from beyond their folder is never mutated, so it loads once. */
  private bundled(name: string, importer: string): Exports {
    if (!this.outside.has(name)) {
      const stdin = { contents: `export * from '${name}';`, resolveDir: dirname(importer) };
      const module = { exports: {} };
      new Function('module', buildSync({ stdin, bundle: true, format: 'cjs', write: false }).outputFiles[0].text)(
        module,
      );
      this.outside.set(name, module.exports);
    }
    return this.outside.get(name) as Exports;
  }
}

function compile(text: string): Compiled {
  return new Function(
    'module',
    'require',
    '$step',
    transformSync(text, { loader: 'ts', format: 'cjs' }).code,
  ) as Compiled;
}

/** The file itself, and the files of the cpu backend that it imports, however indirectly. */
export function filesUsedBy(file: string): Set<string> {
  const files = new Set([file]);
  for (const user of files) {
    const imports = [...readFileSync(user, 'utf8').matchAll(/from '(\.[^']+)'/g)];
    for (const path of imports.map(([, name]) => resolve(dirname(user), name)))
      if (path.startsWith(CPU_FOLDER)) files.add(path);
  }
  return files;
}
