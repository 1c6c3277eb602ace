import { readFile } from 'node:fs/promises';
import { isBuiltin } from 'node:module';
import { dirname } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { ImportKind, OnResolveArgs, OnResolveResult, Plugin, PluginBuild, TransformFailure } from 'esbuild';
import { builtFile } from '../built-files.ts';

const RAW_SUFFIX = /\?raw$/;
const PACKAGE_OR_ADD_ON = /^[^./]|\.node$/;
const LOADED_BY_NODE = /[\\/]node_modules[\\/].*\.[cm]?js$|\.node$/;
const ASKS_FOR_LOCATION = /import\.meta|__dirname|__filename/;
/** Marks our own calls of `resolve`, which come back through the plugins. */
const NESTED = 'opdiff';

function resolveAsUsual(build: PluginBuild, path: string, args: OnResolveArgs): Promise<OnResolveResult> {
  const { kind, importer, resolveDir } = args;
  return build.resolve(path, { kind, importer, resolveDir, pluginData: NESTED });
}

function external(file: string, kind: ImportKind): OnResolveResult {
  return { path: kind === 'require-call' ? file : pathToFileURL(file).href, external: true };
}

/** `import text from './any.file?raw'`. */
export const rawText: Plugin = {
  name: 'raw-text',
  setup(build) {
    build.onResolve({ filter: RAW_SUFFIX }, async (args) => {
      const { path, errors } = await resolveAsUsual(build, args.path.replace(RAW_SUFFIX, ''), args);
      return { path, errors, namespace: 'raw' };
    });
    build.onLoad({ filter: /./, namespace: 'raw' }, async ({ path }) => ({
      contents: await readFile(path),
      loader: 'text',
    }));
  },
};

/** `opdiff` is the copy that is running, whether or not the user has installed one. */
export const runningOpdiff: Plugin = {
  name: 'running-opdiff',
  setup(build) {
    build.onResolve({ filter: /^opdiff$/ }, ({ kind }) =>
      build.initialOptions.platform === 'node'
        ? external(builtFile('index.js'), kind)
        : { path: builtFile('portable.js'), sideEffects: false },
    );
  },
};

/** Installed packages stay where they are, with their add-ons and data files, and Node loads them. */
export const installedPackages: Plugin = {
  name: 'installed-packages',
  setup(build) {
    build.onResolve({ filter: PACKAGE_OR_ADD_ON }, async (args) => {
      if (args.pluginData === NESTED || args.kind === 'entry-point' || isBuiltin(args.path)) return undefined;
      const { path = '' } = await resolveAsUsual(build, args.path, args);
      return LOADED_BY_NODE.test(path) ? external(path, args.kind) : undefined;
    });
  },
};

function importMetaOf(file: string): string {
  const location = { url: pathToFileURL(file).href, filename: file, dirname: dirname(file) };
  return `var __opdiffMeta = { ...${JSON.stringify(location)}, resolve(path) {
    const found = /^[./]/.test(path) ? path : process.getBuiltinModule('module').createRequire(this.url).resolve(path);
    return new URL(found, this.url).href;
  } };`;
}

/** In a bundle, each file still sees its own `import.meta` and `__dirname`. */
export const ownLocation: Plugin = {
  name: 'own-location',
  setup(build) {
    build.onLoad({ filter: /\.[cm]?[jt]s$/, namespace: 'file' }, async ({ path }) => {
      const source = await readFile(path, 'utf8');
      if (!ASKS_FOR_LOCATION.test(source)) return undefined;
      try {
        const { code } = await build.esbuild.transform(source, {
          loader: path.endsWith('ts') ? 'ts' : 'js',
          sourcefile: path,
          sourcemap: 'inline',
          banner: importMetaOf(path),
          define: {
            'import.meta': '__opdiffMeta',
            __dirname: '__opdiffMeta.dirname',
            __filename: '__opdiffMeta.filename',
          },
        });
        return { contents: code };
      } catch (error) {
        return { errors: (error as TransformFailure).errors };
      }
    });
  },
};
