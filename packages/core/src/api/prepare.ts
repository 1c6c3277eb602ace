import { relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { inspect } from 'node:util';
import { validateModule } from '@opdiff/backends/validate-module';
import type { Checker } from '@opdiff/harness/checker';
import type { Backend } from '@opdiff/harness/device';
import { UsageError } from '@opdiff/harness/errors';
import type { OpSpec } from '@opdiff/harness/op-spec';
import { type BackendOptions, BUILT_IN_BACKENDS, isUsersSource, resolveBackends } from '../launch/backends.ts';
import { outlineOf } from '../launch/request.ts';
import { loadSpecs } from '../load/op-modules.ts';
import { ownSpecs, withSpecs } from '../load/own-specs.ts';
import { NODE } from '../serve/node.ts';
import { startModule } from '../serve/start.ts';
import type { OpOptions } from '../suites/ops.ts';
import type { SuiteOptions } from '../suites/run.ts';
import type { BackendSource, CaseOptions } from './options.ts';

/** The public options, as the suites take them. */
export interface Prepared {
  readonly suiteOptions: SuiteOptions;
  readonly opOptions: OpOptions & { readonly specs: readonly OpSpec[] };
}

const IN_PROCESS = 'the backend object';

export function isModuleObject(source: BackendSource): source is Exclude<BackendSource, string | URL> {
  return typeof source !== 'string' && !(source instanceof URL);
}

function textOf(source: string | URL): string {
  const text = String(source);
  return text.startsWith('file:') ? relative('.', fileURLToPath(text)) : text;
}

function inProcess(given: unknown, specs: readonly OpSpec[], { browser, sanitize = true }: CaseOptions): Backend {
  if (typeof given !== 'object' || given === null) {
    throw new UsageError(`a backend is a name, a path or a module's default export, not ${inspect(given)}`);
  }
  const module = validateModule(given, IN_PROCESS, specs);
  const { name, kind } = module;
  if (kind === 'webgl' || browser) {
    throw new UsageError(`${name} runs in a browser, which cannot take an object: give the path of its module`);
  }
  const checker: Checker = {
    sharesState: true,
    async start(profile) {
      const { startChecking } = await import('../serve/checking.ts');
      return (await startChecking(profile, (platform) => startModule(platform, module, specs))).device;
    },
  };
  // It stands where a repeat command has the module's path, which an object does not tell.
  return {
    source: `<module of ${name}>`,
    name,
    start: async () => (await startModule(NODE, module, specs)).device,
    checker: sanitize && kind === 'webgpu' ? checker : undefined,
  };
}

function forwardOutput(text: string, source: string): void {
  // Built-in backends print nothing but their drivers' chatter.
  if (!BUILT_IN_BACKENDS.includes(source)) process.stderr.write(text);
}

/** Checks the backends and specs. Nothing starts yet. */
export async function prepare(sources: readonly BackendSource[], options: CaseOptions): Promise<Prepared> {
  const { ops, cases, seed, level, shard, timeout, browser, deterministic, saveFailures } = options;
  const opModules = options.specs?.filter((spec) => typeof spec === 'string');
  const given = options.specs?.filter((spec) => typeof spec !== 'string');
  const own = ownSpecs(given, 'the options');
  const shared = withSpecs(await loadSpecs(opModules), own);
  const brought = sources.map((source) => (isModuleObject(source) ? ownSpecs(Object(source).specs, IN_PROCESS) : []));
  const specs = withSpecs(shared, brought.flat());
  const backendOptions: BackendOptions = {
    browser,
    sanitize: options.sanitize,
    opModules,
    outlines: own.map(outlineOf),
    startupMs: options.startupTimeout,
    onOutput: forwardOutput,
  };
  const backends = [...new Set(sources)].flatMap((source) =>
    isModuleObject(source)
      ? inProcess(source, withSpecs(shared, brought[sources.indexOf(source)]), options)
      : resolveBackends([textOf(source)], backendOptions),
  );
  const require = options.require || process.env.OPDIFF_REQUIRE === '1';
  const repeatFlags = { browser, 'op-module': opModules };
  const chosen = typeof cases === 'number' ? { randomCases: cases } : { cases };
  const model = { from: options.from, weightFormat: options.wType, promptLength: options.promptLength };
  const hasModules = sources.some((source) => !isModuleObject(source) && isUsersSource(textOf(source)));
  return {
    suiteOptions: { backends, require, seed, level, shard, timeoutMs: timeout, repeatFlags },
    opOptions: { ...chosen, ...model, ops, kernel: options.kernel, specs, hasModules, deterministic, saveFailures },
  };
}
