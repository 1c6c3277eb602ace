import { readFile } from 'node:fs/promises';
import { findChromium } from '@opdiff/backends/browser/find-chromium';
import { flagSets } from '@opdiff/backends/browser/flags';
import { openPage } from '@opdiff/backends/browser/page-channel';
import { RemoteDevice } from '@opdiff/backends/remote/remote-device';
import type { Backend, Device } from '@opdiff/harness/device';
import { BackendAbsent } from '@opdiff/harness/errors';
import { builtFile } from '../built-files.ts';
import { bundleModule } from '../load/bundle.ts';
import { loadSpecs } from '../load/op-modules.ts';
import { isUsers } from '../load/own-specs.ts';
import { PageModule } from './page-module.ts';
import { type DeviceRequest, MODULE_NAME, outlineOf, type StartOptions } from './request.ts';

/** A page cannot load op modules, so it gets outlines of their ops. */
async function withOutlines({ opModules, outlines = [], ...request }: DeviceRequest): Promise<DeviceRequest> {
  return { ...request, outlines: [...(await loadSpecs(opModules)).filter(isUsers).map(outlineOf), ...outlines] };
}

/** Bundles what the page needs, once. Each start then opens a Chromium of its own. */
export async function pageLauncher(
  request: DeviceRequest,
  isModule: boolean,
  options: StartOptions,
): Promise<Backend['start']> {
  const { source } = request;
  const module = isModule ? new PageModule(await bundleModule(source, 'browser')) : undefined;
  const page = {
    scripts: { 'page.js': await readFile(builtFile('page.js'), 'utf8'), ...(module && { [MODULE_NAME]: module.code }) },
    request: isModule ? await withOutlines(request) : { source },
    keeper: builtFile('browser-keeper.js'),
    onOutput: (text: string) => options.onOutput?.(text, source),
  };
  let untried = flagSets();

  return async function start(): Promise<Device> {
    const executable = findChromium();
    const channel = await openPage({ ...page, executable, flags: untried[0] });
    try {
      return await RemoteDevice.connect(
        { ...channel, locate: (text) => module?.locate(text) ?? text },
        options.startupMs,
      );
    } catch (error) {
      if (!(error instanceof BackendAbsent)) throw error;
      // A browser that does not run is the machine's lack, whatever the page would have held.
      const lacksBrowser = error.message.startsWith(`did not start: ${executable} ended`);
      if (untried.length === 1) throw lacksBrowser ? new BackendAbsent(error.message) : error;
      untried = untried.slice(1);
      return start();
    }
  };
}
