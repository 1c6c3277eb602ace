import { isExecSource } from '@opdiff/backends/exec/source';
import type { HostModule } from '@opdiff/backends/host/kernel';
import type { BackendModule } from '@opdiff/backends/module';
import { expectFeaturesOf, installWebGpu, openDawn } from '@opdiff/backends/webgpu/dawn';
import type { WebGpuModule } from '@opdiff/backends/webgpu/module';
import type { Device } from '@opdiff/harness/device';
import { setupFailure } from '@opdiff/harness/errors';
import type { OpSpec } from '@opdiff/harness/op-spec';
import { PYTHON_CLIENT_FOLDER } from '../launch/python-client.ts';
import { NEEDS_PAGE, type WorkerRequest } from '../launch/worker-request.ts';
import { loadEsbuild } from '../load/bundle.ts';
import { explainError } from '../load/explain.ts';
import { importModule } from '../load/import-module.ts';
import { RIG_HOOKS } from './rig.ts';

const builtInHost = async (): Promise<HostModule> => (await import('@opdiff/backends/cpu/index')).cpuBackend;
const builtInWebGpu = async (): Promise<WebGpuModule> => (await import('@opdiff/backends/webgpu/index')).webgpuBackend;

async function hostDevice(module: HostModule): Promise<Device> {
  const { createHostDevice } = await import('@opdiff/backends/host/device');
  return createHostDevice(module);
}

async function webGpuDevice(module: WebGpuModule): Promise<Device> {
  const { createWebGpuDevice } = await import('@opdiff/backends/webgpu/device');
  return createWebGpuDevice(module, await openDawn(module.features), RIG_HOOKS);
}

async function knownSpecs({ opModules, ownOps = [] }: WorkerRequest): Promise<OpSpec[]> {
  const { loadSpecs } = await import('../load/op-modules.ts');
  return [...(await loadSpecs(opModules)), ...(ownOps as OpSpec[])];
}

async function loadBackendModule(request: WorkerRequest): Promise<BackendModule> {
  const { source, engine } = request;
  installWebGpu();
  const [exports, { validateModule }, { specsOfModule, withSpecs }, specs] = await Promise.all([
    importModule(source, expectFeaturesOf),
    import('@opdiff/backends/validate-module'),
    import('../load/own-specs.ts'),
    knownSpecs(request),
  ]);
  await loadEsbuild().stop();
  if (engine) return (await import('../load/engine-module.ts')).hostEngine(exports.default, source);
  return validateModule(exports.default, source, withSpecs(specs, specsOfModule(exports, source)));
}

async function filled<Operand, Context, Setup>(
  module: BackendModule<Operand, Context, Setup>,
  builtIn: Promise<BackendModule<Operand, Context, Setup>>,
): Promise<BackendModule<Operand, Context, Setup>> {
  const { fillModule } = await import('@opdiff/backends/fill');
  return fillModule(module, await builtIn);
}

/** The device of a valid module of the kind `host` or `webgpu`. */
export async function userDevice(module: BackendModule, fill: boolean): Promise<Device> {
  try {
    if (module.kind === 'webgpu') {
      return await webGpuDevice(fill ? await filled(module as WebGpuModule, builtInWebGpu()) : module);
    }
    return await hostDevice(fill ? await filled(module as HostModule, builtInHost()) : module);
  } catch (error) {
    throw setupFailure(error, explainError);
  }
}

async function execDevice(request: WorkerRequest): Promise<Device> {
  const { source, fill = false } = request;
  const { createExecDevice } = await import('@opdiff/backends/exec/device');
  return createExecDevice(source, {
    specs: knownSpecs(request),
    pythonPath: PYTHON_CLIENT_FOLDER,
    onOutput: (text) => process.stderr.write(text),
    deviceOf: (module) => userDevice(module as BackendModule, fill),
  });
}

/** Starts a backend in this process. It loads the code of that kind of device alone. */
export async function startLocalDevice(request: WorkerRequest): Promise<Device> {
  const { source, fill = false } = request;
  if (source === 'cpu') return hostDevice(await builtInHost());
  if (source === 'webgpu') return webGpuDevice(await builtInWebGpu());
  if (isExecSource(source)) return execDevice(request);
  const module = await loadBackendModule(request);
  if (module.kind === 'webgl') throw Object.assign(new Error(`${source} needs a browser`), { name: NEEDS_PAGE });
  return userDevice(module, fill);
}
