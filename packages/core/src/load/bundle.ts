import { createRequire } from 'node:module';
import { relative, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { UsageError } from '@opdiff/harness/errors';
import type { BuildFailure, BuildOptions, BuildResult, Message } from 'esbuild';
import { requireFile } from './module-file.ts';
import { installedPackages, ownLocation, rawText, runningOpdiff } from './plugins.ts';
import { LOG_IMPORTS } from './read-log.ts';

export type BundleTarget = 'node' | 'browser';

/** What `wgsl()` loads in a page. esbuild would parse it and wesl for every module, only to drop both for most. */
const WGSL_CHUNK = './portable-run.js';
const MAX_ERRORS_SHOWN = 3;
const LONGEST_LINE_SHOWN = 160;

let esbuild: typeof import('esbuild') | undefined;

/** `import` would first scan all of its source for its exports. */
export function loadEsbuild(): typeof import('esbuild') {
  esbuild ??= createRequire(import.meta.url)('esbuild') as typeof import('esbuild');
  return esbuild;
}

/** Ends the process that esbuild keeps for later builds, if there is one. */
export async function stopEsbuild(): Promise<void> {
  await esbuild?.stop();
}

function platformOptions(platform: BundleTarget, file: string): BuildOptions {
  if (platform === 'browser') return { platform, plugins: [...LOG_IMPORTS, rawText, runningOpdiff, ownLocation] };
  const requireFromFile = `process.getBuiltinModule('module').createRequire(${JSON.stringify(file)})`;
  return {
    platform,
    target: `node${process.versions.node}`,
    // Without this esbuild prefers a package's entry for bundlers, which Node may be unable to load.
    conditions: [],
    banner: { js: `const require = ${requireFromFile};` },
    plugins: [...LOG_IMPORTS, rawText, runningOpdiff, installedPackages, ownLocation],
  };
}

function describeError({ location, text }: Message): string {
  if (location === null) return text;
  const { file, line, column, lineText } = location;
  const shown = lineText.trim().slice(0, LONGEST_LINE_SHOWN);
  return `${relative('.', file)}:${line}:${column + 1}: ${text}\n    ${shown}`;
}

function build(
  path: string,
  platform: BundleTarget,
  external: string[] = [],
): Promise<BuildResult<{ write: false; metafile: true }>> {
  const file = resolve(path);
  return loadEsbuild().build({
    ...platformOptions(platform, file),
    entryPoints: [file],
    external,
    bundle: true,
    format: 'esm',
    sourcemap: 'inline',
    sourcesContent: false,
    sourceRoot: pathToFileURL(`${process.cwd()}/`).href,
    loader: { '.wgsl': 'text' },
    logLevel: 'silent',
    write: false,
    metafile: true,
  });
}

/** The files of a module's bundle. None if it does not compile, which loading it reports. */
export async function bundledFiles(path: string): Promise<string[]> {
  const result = await build(path, 'node').catch(() => undefined);
  return Object.keys(result?.metafile.inputs ?? {}).map((input) => input.replace(/^raw:/, ''));
}

/** A user's module with its own imports, as the text of one ES module. */
export async function bundleModule(path: string, platform: BundleTarget): Promise<string> {
  requireFile(path);
  try {
    const { text } = (await build(path, platform, [WGSL_CHUNK])).outputFiles[0];
    return text.includes(WGSL_CHUNK) ? (await build(path, platform)).outputFiles[0].text : text;
  } catch (error) {
    const { errors } = error as Partial<BuildFailure>;
    if (errors === undefined) throw error;
    const where = platform === 'browser' ? ' for the browser' : '';
    const causes = errors.slice(0, MAX_ERRORS_SHOWN).map(describeError);
    throw new UsageError([`${path} does not compile${where}:`, ...causes].join('\n  '));
  }
}
