import { readFile } from 'node:fs/promises';
import { findChromium } from '@opdiff/backends/browser/find-chromium';
import { flagSets } from '@opdiff/backends/browser/flags';
import { openPage, type PageOptions } from '@opdiff/backends/browser/page-channel';
import { RemoteDevice } from '@opdiff/backends/remote/remote-device';
import type { Backend, Device } from '@opdiff/harness/device';
import { BackendAbsent } from '@opdiff/harness/errors';
import { builtFile } from '../built-files.ts';
import { PageModule } from './page-module.ts';
import { MODULE_NAME, type OpOutline, outlineOf, type PageRequest } from './page-request.ts';

export interface PageBackendOptions extends PageRequest {
  readonly name: string;
  /** Gives the user's module as one ES module for the browser. It is called once. */
  bundle?(): Promise<string>;
  /** The paths of modules with users' own ops. */
  readonly opModules?: readonly string[];
  /** How long a start may take. Default: 30 s. */
  readonly startupMs?: number;
  /** Gets what the page prints. Default: it is dropped. */
  onOutput?(text: string): void;
}

interface Page extends Omit<PageOptions, 'executable' | 'flags'> {
  readonly module?: PageModule;
}

async function outlinesOf(opModules: readonly string[]): Promise<OpOutline[]> {
  if (opModules.length === 0) return [];
  const [{ loadSpecs }, { OPS }] = await Promise.all([import('../load/op-modules.ts'), import('@opdiff/ops/index')]);
  const own = (await loadSpecs(opModules)).filter(({ name }) => !Object.hasOwn(OPS, name));
  return own.map(outlineOf);
}

async function pageOf(options: PageBackendOptions): Promise<Page> {
  const { source, builtin, fill, engine, bundle, opModules = [], ownOps = [], onOutput } = options;
  const module = bundle && new PageModule(await bundle());
  const request: PageRequest = {
    source,
    builtin,
    fill,
    engine,
    ownOps: module && [...ownOps, ...(await outlinesOf(opModules))],
  };
  const page = await readFile(builtFile('page.js'), 'utf8');
  const scripts = { 'page.js': page, ...(module && { [MODULE_NAME]: module.code }) };
  return { module, scripts, request, keeper: builtFile('browser-keeper.js'), onOutput };
}

/** A remote device reports every failure through one of these three. */
function namingUsersLines(device: RemoteDevice, { rethrow, locateSites }: PageModule): RemoteDevice {
  const [read, support, task] = [device.read.bind(device), device.support.bind(device), device.task.bind(device)];
  device.read = (...given) => read(...given).catch(rethrow);
  device.support = (...given) => support(...given).catch(rethrow);
  device.task = (name, args, answers) => task(name, args, { ...answers, locate: locateSites }).catch(rethrow);
  return device;
}

/** A backend that runs in a page. Each start opens a Chromium of its own. */
export function pageBackend(options: PageBackendOptions): Backend {
  let untried = flagSets();
  let loading: Promise<Page> | undefined;

  async function start(): Promise<Device> {
    loading ??= pageOf(options);
    const { module, ...page } = await loading;
    const executable = findChromium();
    const channel = await openPage({ ...page, executable, flags: untried[0] });
    try {
      const connecting = RemoteDevice.connect(channel, options.startupMs);
      return module ? namingUsersLines(await connecting.catch(module.rethrow), module) : await connecting;
    } catch (error) {
      if (!(error instanceof BackendAbsent)) throw error;
      // A browser that does not run is the machine's lack, whatever the page would have held.
      const lacksBrowser = error.message.startsWith(`did not start: ${executable} ended`);
      if (untried.length === 1) throw lacksBrowser ? new BackendAbsent(error.message) : error;
      untried = untried.slice(1);
      return start();
    }
  }

  return { source: options.source, name: options.name, start };
}
