import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { BackendAbsent, messageOf, UsageError } from '@opdiff/harness/errors';
import { cached, once } from '@opdiff/harness/helpers';
import { flagsFor, isWanted, settingsOfWanted, shortName, wantedAdapter } from './adapter-choice.ts';
import { loadFailureAdvice, noAdapterAdvice, noFeatureAdvice } from './advice.ts';
import { ADAPTER_FLAGS, isSoftware, requestAdapter } from './connection.ts';
import { DRIVER_VARIABLES, mayHaveGpu, softwareDrivers } from './drivers.ts';
import { installNavigatorGpu } from './navigator.ts';

type Dawn = typeof import('webgpu');

/** Dawn hides `shader-f16` on NVIDIA without the first two, and coarsens timestamps without the last. */
const TOGGLES = [
  'enable-dawn-features=vulkan_enable_f16_on_nvidia,allow_unsafe_apis',
  'disable-dawn-features=timestamp_quantization',
];

const GLOBAL_NAMES = `GPU GPUAdapter GPUAdapterInfo GPUBindGroup GPUBindGroupLayout GPUBuffer GPUBufferUsage
  GPUCanvasContext GPUColorWrite GPUCommandBuffer GPUCommandEncoder GPUCompilationInfo GPUCompilationMessage
  GPUComputePassEncoder GPUComputePipeline GPUDevice GPUDeviceLostInfo GPUError GPUExternalTexture GPUInternalError
  GPUMapMode GPUOutOfMemoryError GPUPipelineError GPUPipelineLayout GPUQuerySet GPUQueue GPURenderBundle
  GPURenderBundleEncoder GPURenderPassEncoder GPURenderPipeline GPUSampler GPUShaderModule GPUShaderStage
  GPUSupportedFeatures GPUSupportedLimits GPUTexture GPUTextureUsage GPUTextureView GPUUncapturedErrorEvent
  GPUValidationError WGSLLanguageFeatures`.split(/\s+/);

/** One instance of Dawn, and what its best adapter offers. */
interface Instance {
  readonly gpu: GPU;
  readonly adapter: GPUAdapter | null;
}

/** By driver manifest. Dawn crashes when an instance is collected before its devices, so none is ever dropped. */
const instances = new Map<string | undefined, Promise<Instance>>();
let opening: Promise<unknown> = Promise.resolve();

/** A guess at the features of a module that is being imported, in case it asks for an adapter at its top level. */
let expectedFeatures: string[] = [];

/** Reads that guess from the module's source. A wrong one only changes which driver is tried first. */
export function expectFeaturesOf(source: string): void {
  const lists = source.match(/\bfeatures"?\s*[:=]\s*\[[^\]]*\]/gi) ?? [];
  expectedFeatures = ['shader-f16', 'subgroups'].filter((feature) => lists.some((list) => list.includes(feature)));
}

function loadDawn(): Dawn {
  try {
    return createRequire(import.meta.url)('webgpu');
  } catch (error) {
    throw new BackendAbsent(loadFailureAdvice(messageOf(error)));
  }
}

function defineGlobal(name: string, value: unknown): void {
  Object.defineProperty(globalThis, name, { value, configurable: true, writable: true });
}

/**
 * Defines WebGPU's globals and `navigator.gpu`, without loading native code until one is used. Call it before importing
 * a backend module, which may use them at its top level. The first call decides what `navigator.gpu` opens.
 */
export function installWebGpu(open = openDawn): void {
  for (const name of GLOBAL_NAMES.filter((candidate) => !(candidate in globalThis))) {
    Object.defineProperty(globalThis, name, {
      configurable: true,
      get: () => Reflect.get(loadDawn().globals, name),
      set: (value) => defineGlobal(name, value),
    });
  }
  if (!('navigator' in globalThis)) defineGlobal('navigator', { userAgent: `Node.js/${process.versions.node}` });
  installNavigatorGpu({
    open: () => open(expectedFeatures).catch(() => open()),
    languageFeatures: () => loadDawn().create(TOGGLES).wgslLanguageFeatures,
  });
}

/**
 * The Vulkan loader reads its settings from the environment, which is put back so that child processes choose
 * afresh.
 */
async function withEnvironment<T>(defaults: Readonly<Record<string, string>>, work: () => Promise<T>): Promise<T> {
  const added = Object.keys(defaults).filter((name) => !process.env[name]);
  for (const name of added) process.env[name] = defaults[name];
  try {
    return await work();
  } finally {
    for (const name of added) delete process.env[name];
  }
}

function userDrivers(): string | undefined {
  const name = DRIVER_VARIABLES.find((candidate) => process.env[candidate]);
  return name && `${name}=${process.env[name]}`;
}

/** Without a manifest, the loader takes the user's drivers, or else the system's hardware drivers. */
function instanceOn(manifest: string | undefined): Promise<Instance> {
  // Mesa's device-selection layer prints errors without a desktop, and loads libraries that clash with lavapipe's.
  const settings: Record<string, string> = { XDG_RUNTIME_DIR: tmpdir(), NODEVICE_SELECT: '1', ...settingsOfWanted() };
  if (manifest !== undefined) settings.VK_ICD_FILENAMES = manifest;
  else if (userDrivers() === undefined) settings.VK_LOADER_DRIVERS_DISABLE = '*lvp*';
  const create = async (): Promise<Instance> => {
    const gpu = loadDawn().create(TOGGLES);
    return { gpu, adapter: await requestAdapter(gpu) };
  };
  return cached(instances, manifest ?? userDrivers(), () => withEnvironment(settings, create));
}

function absence(adapters: readonly GPUAdapter[], features: readonly string[]): BackendAbsent {
  const chosen = userDrivers();
  const unset = `under ${chosen}. Unset it to let opdiff find a driver`;
  if (adapters.length === 0) return new BackendAbsent(chosen ? `no WebGPU adapter ${unset}` : noAdapterAdvice());
  const missing = features.filter((feature) => adapters.some((adapter) => !adapter.features.has(feature)));
  const tried = adapters.map(({ info }) => info.description || info.device).join('; ');
  const lack = `no WebGPU adapter has ${missing.join(' and ')} (tried ${tried})`;
  return new BackendAbsent(chosen ? `${lack} ${unset}` : `${lack}. ${noFeatureAdvice(adapters.every(isSoftware))}`);
}

async function findGpu(features: readonly string[]): Promise<GPU> {
  const system = mayHaveGpu() ? [undefined] : [];
  const candidates = userDrivers() === undefined ? [...system, ...softwareDrivers()] : [undefined];
  const lacking: GPUAdapter[] = [];
  const others: string[] = [];
  for (const manifest of candidates) {
    const { gpu, adapter } = await instanceOn(manifest);
    if (adapter === null) continue;
    ADAPTER_FLAGS.set(gpu, flagsFor(adapter));
    if (!isWanted(adapter)) others.push(shortName(adapter));
    else if (features.every((feature) => adapter.features.has(feature))) return gpu;
    else lacking.push(adapter);
  }
  if (lacking.length > 0 || others.length === 0) throw absence(lacking, features);
  const found = [...new Set(others)].join(', ');
  throw new UsageError(`no WebGPU adapter is named ${wantedAdapter()}. Leave out --adapter, or name one of: ${found}`);
}

/** Dawn's null backend: it has every feature and the default limits, validates all, runs nothing and needs no driver. */
export const openValidator: () => GPU = once(() => loadDawn().create(['backend=null', ...TOGGLES]));

/** The real GPU if there is one with these features, else a software driver that has them. */
export function openDawn(features: readonly string[] = []): Promise<GPU> {
  installWebGpu();
  // One search at a time, since each changes the environment.
  const found = opening.then(() => findGpu(features));
  opening = found.catch(() => undefined);
  return found;
}
