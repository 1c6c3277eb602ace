import { resolve } from 'node:path';
import { commandOf, isExecSource } from '@opdiff/backends/exec/source';
import { ChildChannel } from '@opdiff/backends/remote/child-channel';
import { RemoteDevice } from '@opdiff/backends/remote/remote-device';
import { nameFromPath } from '@opdiff/backends/validate-module';
import type { Checker, Watched, WatchSettings } from '@opdiff/harness/checker';
import type { Backend } from '@opdiff/harness/device';
import { UsageError } from '@opdiff/harness/errors';
import { shellCommand } from '@opdiff/harness/shell';
import { unknownName } from '@opdiff/harness/suggest';
import { builtFile } from '../built-files.ts';
import { hasModuleExtension, requireFile } from '../load/module-file.ts';
import type { DeviceRequest, StartOptions } from './request.ts';

export const BUILT_IN_BACKENDS: readonly string[] = ['cpu', 'webgpu', 'webgl'];

export interface BackendOptions extends Omit<DeviceRequest, 'source' | 'engine' | 'checking'>, StartOptions {
  /** The sources that are engines for contracts, and no backend modules. */
  readonly engines?: readonly string[];
  /** Runs `webgpu` and all modules in Chromium instead of Node. Default: false. */
  readonly browser?: boolean;
  /** Whether WebGPU kernels are checked for races. Default: those of modules, and not the built-in ones. */
  readonly sanitize?: boolean;
}

/** A module or a client, which may bring ops of its own. */
export function isUsersSource(source: string): boolean {
  return !BUILT_IN_BACKENDS.includes(source);
}

export function isModuleSource(source: string): boolean {
  return isUsersSource(source) && !isExecSource(source);
}

function startWorker(request: DeviceRequest, { startupMs, onOutput }: StartOptions): Promise<RemoteDevice> {
  const args = [builtFile('worker.js'), JSON.stringify(request)];
  const channel = new ChildChannel(process.execPath, args, (text) => onOutput?.(text, request.source));
  return RemoteDevice.connect(channel, startupMs);
}

/** Starts a backend in a process of its own, or in a page if it needs one or `--browser` asks for it. */
function launcher(source: string, options: BackendOptions): Backend['start'] {
  const { fill, engines, opModules, outlines, browser } = options;
  const request: DeviceRequest = { source, fill, engine: engines?.includes(source), opModules, outlines };
  let needsPage = source === 'webgl' || (browser && (source === 'webgpu' || isModuleSource(source)));
  let startPage: Promise<Backend['start']> | undefined;
  return async () => {
    if (!needsPage) {
      // Only a module itself knows its kind. In a worker, one for WebGL says that and no more.
      const device = await startWorker(request, options);
      needsPage = device.info.kind === 'webgl';
      if (!needsPage) return device;
      await device.close(true);
    }
    startPage ??= import('./page.ts').then(({ pageLauncher }) =>
      pageLauncher(request, isModuleSource(source), options),
    );
    return (await startPage)();
  };
}

/** The checking adapter runs in Node, also under `--browser`. What the module prints there, it has printed before. */
function checkerOf(source: string, { sanitize, opModules, outlines, startupMs }: BackendOptions): Checker | undefined {
  if (!(isModuleSource(source) ? (sanitize ?? true) : source === 'webgpu' && sanitize)) return undefined;
  return {
    async start(checking) {
      const device = await startWorker({ source, opModules, outlines, checking }, { startupMs });
      return Object.assign(device, { watch: (next?: WatchSettings) => device.task('watch', next) as Promise<Watched> });
    },
  };
}

function checkSource(source: string, { engines }: BackendOptions): void {
  if (engines?.includes(source) && !hasModuleExtension(source) && !isExecSource(source)) {
    throw new UsageError(`--engine takes the path of a module, such as ./my-engine.ts, or exec:COMMAND, not ${source}`);
  }
  if (!isModuleSource(source)) return;
  if (/\.py$/.test(source)) {
    const command = /^\S*python[\d.]* /.test(source) ? source : shellCommand(['python3', source]);
    throw new UsageError(`Python runs as a client. Write: ${shellCommand(['--backend', `exec:${command}`])}`);
  }
  if (!/[\\/.]/.test(source)) {
    const { message } = unknownName('backend', source, BUILT_IN_BACKENDS);
    throw new UsageError(`${message} Or give the path of a module, such as ./my-kernels.ts`);
  }
  requireFile(source);
}

/** The backends that `--backend` values name, each once. Nothing starts yet. */
export function resolveBackends(sources: readonly string[], options: BackendOptions = {}): Backend[] {
  const identities = sources.map((source) => (isModuleSource(source) ? resolve(source) : source));
  const distinct = sources.filter((_, index) => identities.indexOf(identities[index]) === index);
  return distinct.map((source) => {
    checkSource(source, options);
    const name = isExecSource(source) ? commandOf(source) : nameFromPath(source);
    return { source, name, start: launcher(source, options), checker: checkerOf(source, options) };
  });
}

/** Starts a backend now, so that its start-up overlaps this process's own. The next `start` gives that device. */
export function startedEarly(backend: Backend): Backend {
  const early = [backend.start()];
  // Whoever calls `start` gets the failure.
  early[0].catch(() => {});
  return { ...backend, start: () => early.pop() ?? backend.start() };
}
