import { existsSync } from 'node:fs';
import { dirname, isAbsolute, join, resolve } from 'node:path';
import { isExecSource } from '@opdiff/backends/exec/source';
import { findOp } from '@opdiff/harness/case-id';
import { messageOf, UsageError } from '@opdiff/harness/errors';
import type { OpSpec } from '@opdiff/harness/op-spec';
import { unknownName } from '@opdiff/harness/suggest';
import { Document } from '@opdiff/reports/document';
import { visible } from '@opdiff/reports/words';
import schema from '../../../../schemas/config.schema.json' with { type: 'json' };
import type { Config } from '../api/config.ts';
import { BUILT_IN_BACKENDS, isUsersSource, resolveBackends } from '../launch/backends.ts';
import { importModule } from './import-module.ts';
import { hasModuleExtension, requireFile } from './module-file.ts';
import { loadSpecs, specsAt } from './op-modules.ts';
import { withSpecs } from './own-specs.ts';

const CONFIG_FILES = ['ts', 'mts', 'js', 'mjs', 'json', 'jsonc'].map((extension) => `opdiff.config.${extension}`);
const EXPECTATIONS_FILE = 'opdiff.expectations.json';

export interface Project {
  /** The config's own path, if there is one. */
  readonly file?: string;
  /** With its paths made relative to the working folder. */
  readonly config: Config & { readonly expectations: string };
  /** The built-in ops and the project's own. */
  readonly specs: readonly OpSpec[];
}

export interface ProjectOptions {
  /** Default: the one in the working folder. */
  readonly config?: string;
  /** In place of the config's `opModules`. */
  readonly opModule?: readonly string[];
  /** In place of the config's `backends`. */
  readonly backend?: readonly string[];
  /** The config's backends are to run, so they must exist. */
  readonly startsBackends?: boolean;
}

function findConfig(): string | undefined {
  const found = CONFIG_FILES.filter((file) => existsSync(file));
  if (found.length <= 1) return found[0];
  throw new UsageError(
    `there are ${found.length} config files: ${found.join(', ')}. Keep one, or choose with --config`,
  );
}

async function readConfig(file: string): Promise<Document> {
  if (!hasModuleExtension(file)) return (await Document.read(file)).refuseRepeatedKeys();
  requireFile(file);
  const exported = (await importModule(file)).default;
  if (exported === undefined) throw new UsageError(`${file} has no default export. Write: export default { ... }`);
  return new Document(file, exported);
}

function relocated(config: Config, folder: string): Project['config'] {
  const path = (given: string): string => (folder === '.' || isAbsolute(given) ? given : join(folder, given));
  const backend = (source: string): string =>
    hasModuleExtension(source) && !isExecSource(source) ? path(source) : source;
  const checkpoint = (name: string): string => (/[\\/]/.test(name) || existsSync(path(name)) ? path(name) : name);
  const { backends, require, opModules, checkpoints, expectations = EXPECTATIONS_FILE } = config;
  return {
    ...config,
    backends: backends?.map(backend),
    require: typeof require === 'object' ? require.map(backend) : require,
    opModules: opModules?.map(path),
    checkpoints: checkpoints?.map(checkpoint),
    expectations: path(expectations),
  };
}

/** A required backend that is never started would be required in vain. */
function requiredSources(document: Document, { backends = BUILT_IN_BACKENDS, require }: Config): Config['require'] {
  if (typeof require !== 'object') return require;
  return require.map((wanted, index) => {
    const source = backends.find((each) => resolve(each) === resolve(wanted));
    if (source !== undefined) return source;
    throw document.error(
      ['require', index],
      unknownName('backend', wanted, backends, 'in require: it is not among the backends').message,
    );
  });
}

/** Reads the config, if there is one. */
export async function loadProject({
  config: file = findConfig(),
  opModule,
  startsBackends,
}: ProjectOptions): Promise<Project> {
  const document = file === undefined ? new Document('', {}) : await readConfig(file);
  const config = relocated(document.validated<Config>(schema), dirname(document.file));
  const specs = await loadSpecs(opModule ?? config.opModules);
  for (const [index, op] of (config.ops ?? []).entries()) document.within(['ops', index], () => findOp(op, specs));
  for (const [index, source] of (startsBackends ? (config.backends ?? []) : []).entries()) {
    document.within(['backends', index], () => resolveBackends([source]));
  }
  return { file, config: { ...config, require: requiredSources(document, config) }, specs };
}

/** The ops that a run would know, for a command that starts no backend: it imports their modules instead. */
export async function projectOps(options: ProjectOptions): Promise<readonly OpSpec[]> {
  const { config, specs: known } = await loadProject(options);
  let specs = known;
  for (const source of (options.backend ?? config.backends ?? []).filter(isUsersSource)) {
    try {
      resolveBackends([source]);
      specs = withSpecs(specs, await specsAt(source));
    } catch (error) {
      // A backend that only the config names may need what this machine lacks.
      if (options.backend !== undefined) throw error;
      console.error(visible(`warning: cannot load ${source}, so its own ops are left out: ${messageOf(error)}`));
    }
  }
  return specs;
}
