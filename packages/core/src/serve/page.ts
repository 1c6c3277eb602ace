// The entry of a backend's own page.
import { connectToHost, textOf } from '@opdiff/backends/browser/host-channel';
import type { BackendModule } from '@opdiff/backends/module';
import { serveDevice } from '@opdiff/backends/remote/serve';
import { createWebGlDevice } from '@opdiff/backends/webgl/device';
import { webglBackend } from '@opdiff/backends/webgl/index';
import { installNavigatorGpu } from '@opdiff/backends/webgpu/navigator';
import type { HeapGauge } from '@opdiff/contracts/meter/heap';
import { BackendAbsent, saysMachineLacks, UsageError } from '@opdiff/harness/errors';
import type { Fields } from '@opdiff/harness/validate';
import { ALL_OPS } from '@opdiff/ops/index';
import { MODULE_NAME } from '../launch/request.ts';
import { type DeviceKind, HOST, type Platform, type Started, startDevice, webGpuOn } from './start.ts';
import { tasksOf } from './tasks.ts';

// Deep enough to reach the user's own call from inside a library.
Error.stackTraceLimit = 50;

const PLACE_IN_MODULE = new RegExp(`(?<=/)${MODULE_NAME}:\\d+:\\d+`, 'g');
/** Chromium's own figure, which is exact under `--enable-precise-memory-info`. */
const HEAP: HeapGauge = { read: () => ({ heap: Reflect.get(performance, 'memory').usedJSHeapSize }) };
/** The browser's own, taken before `navigator.gpu` is made to lead to the backend's device. */
const browserGpu: GPU | undefined = navigator.gpu;

/** What was thrown, with its calls in the user's bundle. Only the launcher has the map to their files. */
function explain(error: unknown): string {
  if (!(error instanceof Error)) return textOf(error);
  const places = error.stack?.match(PLACE_IN_MODULE);
  const text = error.message || error.name;
  return places ? `${text} (called from ${places.join(' ')})` : text;
}

async function openGpu(): Promise<GPU> {
  if (browserGpu === undefined) throw new BackendAbsent('this Chromium has no WebGPU; OPDIFF_CHROMIUM names another');
  return browserGpu;
}

function importModule(source: string): Promise<Fields> {
  if (browserGpu) installNavigatorGpu({ open: openGpu, languageFeatures: () => browserGpu.wgslLanguageFeatures });
  return import(/* @vite-ignore */ new URL(MODULE_NAME, location.href).href).catch((error) => {
    if (saysMachineLacks(error)) throw error;
    throw new UsageError(`${source} threw while it was imported in the browser: ${explain(error)}`);
  });
}

const WEBGL: DeviceKind = {
  builtIn: async () => webglBackend as BackendModule,
  async start(module, known) {
    // The device sizes its textures by the built-in specs, which say nothing of a user's op of the same name.
    const specs = ALL_OPS.filter(
      (spec) => !known.some(({ name, replacesBuiltIn }) => replacesBuiltIn && name === spec.name),
    );
    let gpu: Started['gpu'];
    const onContext = (gl: WebGL2RenderingContext): void => {
      gpu = { gl };
    };
    const device = await createWebGlDevice(module, { specs, onContext });
    return { device, gpu };
  },
};

const PAGE: Platform = {
  kinds: { host: HOST, webgpu: webGpuOn(openGpu), webgl: WEBGL },
  importModule,
  loadSpecs: async () => ALL_OPS,
  explain,
};

connectToHost().then((channel) => {
  const starting = startDevice(PAGE, JSON.parse(decodeURIComponent(location.hash.slice(1))));
  const device = starting.then((started) => started.device);
  return serveDevice(device, channel, { tasks: tasksOf(starting, async () => HEAP), explain });
});
