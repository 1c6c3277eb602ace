import { cpuBackend } from '@opdiff/backends/cpu/index';
import { fillModule } from '@opdiff/backends/fill';
import { createHostDevice } from '@opdiff/backends/host/device';
import type { HostModule } from '@opdiff/backends/host/kernel';
import type { BackendModule } from '@opdiff/backends/module';
import { validateModule } from '@opdiff/backends/validate-module';
import { createWebGlDevice } from '@opdiff/backends/webgl/device';
import { webglBackend } from '@opdiff/backends/webgl/index';
import type { WebGlModule } from '@opdiff/backends/webgl/types';
import { createWebGpuDevice } from '@opdiff/backends/webgpu/device';
import { webgpuBackend } from '@opdiff/backends/webgpu/index';
import type { WebGpuModule } from '@opdiff/backends/webgpu/module';
import { installNavigatorGpu } from '@opdiff/backends/webgpu/navigator';
import type { Device } from '@opdiff/harness/device';
import { BackendAbsent, saysMachineLacks, setupFailure, UsageError } from '@opdiff/harness/errors';
import type { OpSpec } from '@opdiff/harness/op-spec';
import { ALL_OPS } from '@opdiff/ops/index';
import { MODULE_NAME, type PageRequest } from '../launch/page-request.ts';
import { hostEngine } from '../load/engine-module.ts';
import { specsOfModule, withSpecs } from '../load/own-specs.ts';
import { explainInPage } from './page-errors.ts';
import { RIG_HOOKS } from './rig.ts';

/** The browser's own, taken before `navigator.gpu` is made to lead to the backend's device. */
const browserGpu: GPU | undefined = navigator.gpu;

function webGlDevice(module: WebGlModule): Promise<Device> {
  return createWebGlDevice(module, { specs: ALL_OPS, ...RIG_HOOKS });
}

async function webGpuDevice(module: WebGpuModule): Promise<Device> {
  if (browserGpu === undefined) throw new BackendAbsent('this Chromium has no WebGPU; OPDIFF_CHROMIUM names another');
  return createWebGpuDevice(module, browserGpu, RIG_HOOKS);
}

async function loadModule({ source, engine, ownOps = [] }: PageRequest): Promise<BackendModule> {
  if (browserGpu !== undefined) {
    installNavigatorGpu({ open: async () => browserGpu, languageFeatures: () => browserGpu.wgslLanguageFeatures });
  }
  const exports = await import(/* @vite-ignore */ new URL(MODULE_NAME, location.href).href).catch((error) => {
    if (saysMachineLacks(error)) throw error;
    throw new UsageError(`${source} threw while it was imported in the browser: ${explainInPage(error)}`);
  });
  if (engine) return hostEngine(exports.default, source);
  const specs = withSpecs([...ALL_OPS, ...(ownOps as OpSpec[])], specsOfModule(exports, source));
  return validateModule(exports.default, source, specs);
}

function userDevice(module: BackendModule, fill: boolean): Promise<Device> {
  const withBuiltIn = <Operand, Context, Setup>(
    builtIn: BackendModule<Operand, Context, Setup>,
  ): BackendModule<Operand, Context, Setup> => {
    const own = module as BackendModule<Operand, Context, Setup>;
    return fill ? fillModule(own, builtIn) : own;
  };
  if (module.kind === 'webgl') return webGlDevice(withBuiltIn(webglBackend));
  if (module.kind === 'webgpu') return webGpuDevice(withBuiltIn(webgpuBackend));
  return createHostDevice(withBuiltIn(cpuBackend) as HostModule);
}

/** Starts a backend in this page. */
export async function startPageDevice(request: PageRequest): Promise<Device> {
  const { builtin, fill = false } = request;
  if (builtin === 'webgl') return webGlDevice(webglBackend);
  if (builtin === 'webgpu') return webGpuDevice(webgpuBackend);
  return userDevice(await loadModule(request), fill).catch((error) => {
    throw setupFailure(error, explainInPage);
  });
}
