import { createRequire } from 'node:module';
import { relative, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { UsageError } from '@opdiff/harness/errors';
import type { BuildFailure, BuildOptions, Message } from 'esbuild';
import { requireFile } from './module-file.ts';
import { installedPackages, ownLocation, rawText, runningOpdiff } from './plugins.ts';

export type Platform = 'node' | 'browser';

const MOST_ERRORS_SHOWN = 3;
const LONGEST_LINE_SHOWN = 160;

/** `import` would first scan all of its source for its exports. */
export function loadEsbuild(): typeof import('esbuild') {
  return createRequire(import.meta.url)('esbuild');
}

function platformOptions(platform: Platform, file: string): BuildOptions {
  if (platform === 'browser') return { platform, plugins: [rawText, runningOpdiff, ownLocation] };
  const requireFromFile = `process.getBuiltinModule('module').createRequire(${JSON.stringify(file)})`;
  return {
    platform,
    target: `node${process.versions.node}`,
    // Without this esbuild prefers a package's entry for bundlers, which Node may be unable to load.
    conditions: [],
    banner: { js: `const require = ${requireFromFile};` },
    plugins: [rawText, runningOpdiff, installedPackages, ownLocation],
  };
}

function describeError({ location, text }: Message): string {
  if (location === null) return text;
  const { file, line, column, lineText } = location;
  const shown = lineText.trim().slice(0, LONGEST_LINE_SHOWN);
  return `${relative('.', file)}:${line}:${column + 1}: ${text}\n    ${shown}`;
}

/** A user's module with its own imports, as the text of one ES module. */
export async function bundleModule(path: string, platform: Platform): Promise<string> {
  requireFile(path);
  const file = resolve(path);
  try {
    const { outputFiles } = await loadEsbuild().build({
      ...platformOptions(platform, file),
      entryPoints: [file],
      bundle: true,
      format: 'esm',
      sourcemap: 'inline',
      sourcesContent: false,
      sourceRoot: pathToFileURL(`${process.cwd()}/`).href,
      loader: { '.wgsl': 'text' },
      logLevel: 'silent',
      write: false,
    });
    return outputFiles[0].text;
  } catch (error) {
    const { errors } = error as Partial<BuildFailure>;
    if (errors === undefined) throw error;
    const where = platform === 'browser' ? ' for the browser' : '';
    const causes = errors.slice(0, MOST_ERRORS_SHOWN).map(describeError);
    throw new UsageError([`${path} does not compile${where}:`, ...causes].join('\n  '));
  }
}
