import { resolve } from 'node:path';
import { commandOf, isExecSource } from '@opdiff/backends/exec/source';
import { ChildChannel } from '@opdiff/backends/remote/child-channel';
import { RemoteDevice } from '@opdiff/backends/remote/remote-device';
import { nameFromPath } from '@opdiff/backends/validate-module';
import type { Backend, Device } from '@opdiff/harness/device';
import { UsageError } from '@opdiff/harness/errors';
import { unknownName } from '@opdiff/harness/suggest';
import { builtFile } from '../built-files.ts';
import { hasModuleExtension, requireFile } from '../load/module-file.ts';
import type { OpOutline } from './page-request.ts';
import { NEEDS_PAGE, type WorkerRequest } from './worker-request.ts';

export const BUILT_IN_BACKENDS: readonly string[] = ['cpu', 'webgpu', 'webgl'];

export interface BackendOptions {
  /** Puts the built-in kernels of its kind, named `built-in`, behind a module's own. Default: false. */
  readonly fill?: boolean;
  /** The sources that are engines for contracts, and no backend modules. */
  readonly engines?: readonly string[];
  /** Runs `webgpu` and all modules in Chromium instead of Node. Default: false. */
  readonly browser?: boolean;
  /** Modules whose op specs a backend module may implement, besides the built-in ops. */
  readonly opModules?: readonly string[];
  /** The same for ops whose specs this process holds as objects. */
  readonly ownOps?: readonly OpOutline[];
  /** How long a backend may take to start. Default: 30 s. */
  readonly startupMs?: number;
  /** Gets what a backend's process prints. Default: it shows only in the message of a crash. */
  onOutput?(text: string, source: string): void;
}

type Start = Backend['start'];

function inWorker(source: string, { fill, engines, opModules, ownOps, startupMs, onOutput }: BackendOptions): Start {
  const request: WorkerRequest = { source, fill, engine: engines?.includes(source), opModules, ownOps };
  const args = [builtFile('worker.js'), JSON.stringify(request)];
  return () => {
    const channel = new ChildChannel(process.execPath, args, (text) => onOutput?.(text, source));
    return RemoteDevice.connect(channel, startupMs);
  };
}

async function loadPageBackend(source: string, options: BackendOptions): Promise<Backend> {
  const { fill, engines, opModules, ownOps, startupMs, onOutput } = options;
  const common = { source, startupMs, onOutput: (text: string) => onOutput?.(text, source) };
  const { pageBackend } = await import('./page-backend.ts');
  if (source === 'webgl' || source === 'webgpu') return pageBackend({ ...common, name: source, builtin: source });
  const { bundleModule } = await import('../load/bundle.ts');
  const bundle = (): Promise<string> => bundleModule(source, 'browser');
  return pageBackend({
    ...common,
    name: nameFromPath(source),
    bundle,
    fill,
    engine: engines?.includes(source),
    opModules,
    ownOps,
  });
}

function inPage(source: string, options: BackendOptions): Start {
  let backend: Promise<Backend> | undefined;
  return async () => {
    backend ??= loadPageBackend(source, options);
    return (await backend).start();
  };
}

/** Only the module itself knows its kind, so it first loads in a worker. */
function whereItsKindRuns(source: string, options: BackendOptions): Start {
  let start = inWorker(source, options);
  return () =>
    start().catch((error): Promise<Device> => {
      if (error.name !== NEEDS_PAGE) throw error;
      start = inPage(source, options);
      return start();
    });
}

function asClient(source: string, options: BackendOptions): Start {
  if (!options.engines?.includes(source)) return inWorker(source, options);
  return async () => (await import('./exec-engine.ts')).startExecEngine(source, options);
}

function resolveBackend(source: string, options: BackendOptions): Backend {
  if (options.engines?.includes(source) && !hasModuleExtension(source) && !isExecSource(source)) {
    throw new UsageError(`--engine takes the path of a module, such as ./my-engine.ts, or exec:COMMAND, not ${source}`);
  }
  if (BUILT_IN_BACKENDS.includes(source)) {
    const needsPage = source === 'webgl' || (source === 'webgpu' && options.browser);
    return { source, name: source, start: (needsPage ? inPage : inWorker)(source, options) };
  }
  if (isExecSource(source)) return { source, name: commandOf(source), start: asClient(source, options) };
  if (!hasModuleExtension(source) && !/[\\/.]/.test(source)) {
    const { message } = unknownName('backend', source, BUILT_IN_BACKENDS);
    throw new UsageError(`${message} Or give the path of a module, such as ./my-kernels.ts`);
  }
  requireFile(source);
  return { source, name: nameFromPath(source), start: (options.browser ? inPage : whereItsKindRuns)(source, options) };
}

/** The backends that `--backend` values name, each once. Nothing starts yet. */
export function resolveBackends(sources: readonly string[], options: BackendOptions = {}): Backend[] {
  const identities = sources.map((source) =>
    BUILT_IN_BACKENDS.includes(source) || isExecSource(source) ? source : resolve(source),
  );
  const distinct = sources.filter((_, index) => identities.indexOf(identities[index]) === index);
  return distinct.map((source) => resolveBackend(source, options));
}

/** Starts a backend now, so that its start-up overlaps this process's own. The next `start` gives that device. */
export function startedEarly(backend: Backend): Backend {
  const early = [backend.start()];
  // Whoever calls `start` gets the failure.
  early[0].catch(() => {});
  return { ...backend, start: () => early.pop() ?? backend.start() };
}
