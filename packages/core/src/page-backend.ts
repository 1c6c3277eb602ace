import { readFile } from 'node:fs/promises';
import { findChromium } from '@opdiff/backends/browser/find-chromium';
import { flagSets } from '@opdiff/backends/browser/flags';
import { openPage } from '@opdiff/backends/browser/page-channel';
import { RemoteDevice } from '@opdiff/backends/remote/remote-device';
import type { Backend, Device } from '@opdiff/harness/device';
import { BackendAbsent } from '@opdiff/harness/errors';
import { builtFile } from './built-files.ts';
import { MODULE_NAME, type PageRequest } from './page-request.ts';

export interface PageBackendOptions extends PageRequest {
  readonly name: string;
  /** Gives the user's module as one ES module for the browser. It is called once. */
  bundle?(): Promise<string>;
  /** How long a start may take. Default: 30 s. */
  readonly startupMs?: number;
  /** Gets what the page prints. Default: it is dropped. */
  onOutput?(text: string): void;
}

async function scriptsOf({ bundle }: PageBackendOptions): Promise<Record<string, string>> {
  const page = await readFile(builtFile('page.js'), 'utf8');
  return { 'page.js': page, ...(bundle && { [MODULE_NAME]: await bundle() }) };
}

/** A backend that runs in a page. Each start opens a Chromium of its own. */
export function pageBackend(options: PageBackendOptions): Backend {
  const { source, name, builtin, fill, startupMs, onOutput } = options;
  const request: PageRequest = { source, builtin, fill };
  let untried = flagSets();
  let loading: Promise<Record<string, string>> | undefined;

  async function start(): Promise<Device> {
    loading ??= scriptsOf(options);
    const page = { scripts: await loading, request, keeper: builtFile('browser-keeper.js'), onOutput };
    const channel = await openPage({ ...page, executable: findChromium(), flags: untried[0] });
    try {
      return await RemoteDevice.connect(channel, startupMs);
    } catch (error) {
      if (!(error instanceof BackendAbsent) || untried.length === 1) throw error;
      untried = untried.slice(1);
      return start();
    }
  }

  return { source, name, start };
}
