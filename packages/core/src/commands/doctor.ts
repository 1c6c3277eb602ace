import { findChromium } from '@opdiff/backends/browser/find-chromium';
import { softwareDrivers } from '@opdiff/backends/webgpu/drivers';
import type { Backend } from '@opdiff/harness/device';
import { BackendAbsent, BackendBroken, messageOf } from '@opdiff/harness/errors';
import { ALL_OPS } from '@opdiff/ops/index';
import { loadEsbuild } from '../load/bundle.ts';

/** One thing that opdiff looked for. If it is missing, the text says how to get it. */
export interface Check {
  readonly subject: string;
  readonly found: boolean;
  readonly text: string;
}

async function check(subject: string, look: () => string | Promise<string>): Promise<Check> {
  try {
    return { subject, found: true, text: await look() };
  } catch (error) {
    if (!(error instanceof BackendAbsent)) throw error;
    return { subject, found: false, text: error.message };
  }
}

async function describeEsbuild(): Promise<string> {
  try {
    const esbuild = loadEsbuild();
    await esbuild.transform('');
    return `${esbuild.version}, which loads backend modules`;
  } catch (error) {
    const [cause] = messageOf(error).trim().split('\n');
    throw new BackendAbsent(`${cause}. Backend modules need it: npm install esbuild`);
  }
}

async function describeBackend(backend: Backend): Promise<string> {
  const device = await backend.start();
  await device.close().catch((error) => {
    throw new BackendBroken(`teardown() failed: ${messageOf(error)}`);
  });
  const { adapter, software, kernels } = device.info;
  const ops = new Set(kernels.map(({ op }) => op));
  return `${adapter}${software ? ', software' : ''}; ${ops.size} of ${ALL_OPS.length} ops`;
}

/** The programs that backends run on. */
export async function checkMachine(): Promise<Check[]> {
  const drivers = softwareDrivers().map((manifest) => check('software Vulkan', () => manifest));
  return Promise.all([
    check('node', () => `${process.versions.node} on ${process.platform}-${process.arch}`),
    check('esbuild', describeEsbuild),
    check('chromium', findChromium),
    ...drivers,
  ]);
}

/** Starts each backend, as a run would. */
export function checkBackends(backends: readonly Backend[]): Promise<Check[]> {
  return Promise.all(backends.map((backend) => check(backend.source, () => describeBackend(backend))));
}
