import { join } from 'node:path';
import { findChromium } from '@opdiff/backends/browser/find-chromium';
import { flagSets } from '@opdiff/backends/browser/flags';
import { openPage } from '@opdiff/backends/browser/page-channel';
import { RemoteDevice } from '@opdiff/backends/remote/remote-device';
import { builtFile } from '@opdiff/core/built-files';
import { completeParams, operandsOf, type SomeParams } from '@opdiff/harness/case';
import { findOp } from '@opdiff/harness/case-id';
import type { Call, Device, View } from '@opdiff/harness/device';
import { roundUp } from '@opdiff/harness/dtype';
import { typedView } from '@opdiff/harness/tensor';
import { spanOf } from '@opdiff/harness/view';
import { ALL_OPS } from '@opdiff/ops/index';
import { build } from 'esbuild';

const STARTUP_MS = 300_000;

/** The device of metered-page.ts, on SwiftShader. */
export async function startMeteredPage(request: 'built-in' | 'users'): Promise<RemoteDevice> {
  const entryPoints = [join(import.meta.dirname, 'metered-page.ts')];
  const { outputFiles } = await build({ entryPoints, bundle: true, format: 'esm', write: false });
  const [flags] = flagSets().slice(-1);
  const page = { keeper: builtFile('browser-keeper.js'), scripts: { 'page.js': outputFiles[0].text }, request };
  return RemoteDevice.connect(await openPage({ ...page, executable: findChromium(), flags }), STARTUP_MS);
}

/** A call whose operands each have a new buffer, with these contents or zeros. */
export function newCall(
  device: Device,
  op: string,
  given: SomeParams,
  contents: Record<string, ArrayBufferView> = {},
): Call {
  const spec = findOp(op, ALL_OPS);
  const params = completeParams(spec, given);
  const resolved = operandsOf(spec, params);
  const views = resolved.map(({ name, dtype, shape }) => {
    const bytes = new Uint8Array(roundUp(spanOf({ dtype, shape }), 4));
    const content = contents[name];
    if (content) bytes.set(new Uint8Array(content.buffer, content.byteOffset, content.byteLength));
    const buffer = device.allocate(dtype, bytes.length);
    device.write(buffer, 0, bytes);
    return [name, { buffer, dtype, shape, offset: 0 }];
  });
  const writes = resolved.filter(({ access }) => access !== 'read').map(({ name }) => name);
  return { op, params, operands: Object.fromEntries(views), writes };
}

export function releaseAll(device: Device, ...calls: Call[]): void {
  const buffers = calls.flatMap(({ operands }) => Object.values(operands).map(({ buffer }) => buffer));
  for (const buffer of new Set(buffers)) device.release(buffer);
}

export async function readView(device: Device, view: View) {
  const bytes = await device.read(view.buffer, 0, roundUp(spanOf(view), 4));
  return typedView(view.dtype, new Uint8Array(bytes.subarray(0, spanOf(view))));
}

/** Runs a call once, frees it, and gives its first output. */
export async function outputOf(device: Device, call: Call) {
  const program = await device.prepare({ calls: [call] });
  try {
    await device.run(program);
    return await readView(device, call.operands[call.writes[0]]);
  } finally {
    device.discard(program);
    releaseAll(device, call);
  }
}

/** What the page's counters gain during the work. */
export async function spentOn(device: RemoteDevice, work: () => Promise<unknown>) {
  const before = (await device.task('counts')) as Record<string, number>;
  await work();
  const after = (await device.task('counts')) as Record<string, number>;
  return Object.fromEntries(Object.entries(after).map(([name, count]) => [name, count - before[name]]));
}

export const NOTHING = {
  createTexture: 0,
  createFramebuffer: 0,
  createProgram: 0,
  readPixels: 0,
  bytesRead: 0,
  live: 0,
};
