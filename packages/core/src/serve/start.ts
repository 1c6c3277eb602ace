// Starts a backend where this code runs: in a worker, in a page, or in a test's own process.

import type { HostModule } from '@opdiff/backends/host/kernel';
import { fillModule } from '@opdiff/backends/kernel-table';
import type { BackendModule } from '@opdiff/backends/module';
import type { EngineDevices } from '@opdiff/contracts/adapter';
import { type BackendKind, type Device, FILLED_KERNEL } from '@opdiff/harness/device';
import { setupFailure } from '@opdiff/harness/errors';
import type { OpSpec } from '@opdiff/harness/op-spec';
import type { Fields } from '@opdiff/harness/validate';
import type { DeviceRequest } from '../launch/request.ts';
import type { AnyEngine } from '../load/engine-module.ts';

/** A running device, with what contracts need to watch it. */
export interface Started {
  readonly device: Device;
  /** The GPU API's own objects. */
  readonly gpu?: EngineDevices['webgpu' | 'webgl'];
  /** A user's engine, which runs in place of kernels. */
  readonly engine?: AnyEngine;
}

/** One kind of device. Its code loads only when it is used. */
export interface DeviceKind {
  builtIn(): Promise<BackendModule>;
  /** `specs` are the ops as the module means them. */
  start(module: BackendModule, specs: readonly OpSpec[]): Promise<Started>;
}

/** All that differs between Node and a page. */
export interface Platform {
  readonly kinds: Readonly<Record<BackendKind, DeviceKind>>;
  importModule(source: string): Promise<Fields>;
  /** The built-in ops, and those of these modules. */
  loadSpecs(opModules?: readonly string[]): Promise<readonly OpSpec[]>;
  /** What was thrown, and where in the user's code. */
  explain(error: unknown): string;
}

const BUILT_IN_KINDS: Readonly<Record<string, BackendKind>> = { cpu: 'host', webgpu: 'webgpu', webgl: 'webgl' };

export const HOST: DeviceKind = {
  builtIn: async () => (await import('@opdiff/backends/cpu/index')).cpuBackend as BackendModule,
  async start(module) {
    const { createHostDevice } = await import('@opdiff/backends/host/device');
    return { device: await createHostDevice(module as HostModule) };
  },
};

export function webGpuOn(open: (features?: readonly string[]) => Promise<GPU>): DeviceKind {
  return {
    builtIn: async () => (await import('@opdiff/backends/webgpu/index')).webgpuBackend as BackendModule,
    async start(module) {
      const { createWebGpuDevice } = await import('@opdiff/backends/webgpu/device');
      let gpu: Started['gpu'];
      const onDevice = (device: GPUDevice, adapter: GPUAdapter): void => {
        gpu = { adapter, device };
      };
      const device = await createWebGpuDevice(module, await open(module.features), { onDevice });
      return { device, gpu };
    },
  };
}

/** Says which of a device's kernels are for users' ops, and sets apart those that have a built-in op's name. */
async function markOwnOps({ info }: Device, module: BackendModule, specs: readonly OpSpec[]): Promise<void> {
  const { isUsers } = await import('../load/own-specs.ts');
  const own = specs.filter((spec) => isUsers(spec) && Object.hasOwn(module.ops, spec.name));
  if (own.length === 0) return;
  const replaced = own.filter(({ replacesBuiltIn }) => replacesBuiltIn).map(({ name }) => name);
  const replacements = info.kernels.filter(({ op, name }) => replaced.includes(op) && name !== FILLED_KERNEL);
  const kernels = info.kernels.filter((kernel) => !replacements.includes(kernel));
  Object.assign(info, { kernels, replacements, ownOps: own.map(({ name }) => name) });
}

/** Starts a user's module, which is valid for these ops. */
export async function startModule(
  platform: Platform,
  module: BackendModule,
  specs: readonly OpSpec[],
  fill = false,
): Promise<Started> {
  const kind = platform.kinds[module.kind ?? 'host'];
  const whole = fill ? fillModule(module, await kind.builtIn()) : module;
  const started = await kind.start(whole, specs).catch((error) => {
    throw setupFailure(error, platform.explain);
  });
  await markOwnOps(started.device, module, specs);
  return started;
}

/** The ops that a request names, besides those that its module brings. */
export async function specsFor(platform: Platform, { opModules, outlines = [] }: DeviceRequest): Promise<OpSpec[]> {
  const { withSpecs } = await import('../load/own-specs.ts');
  return withSpecs(await platform.loadSpecs(opModules), outlines as OpSpec[]);
}

/** Starts a built-in backend, a user's module or a user's engine. */
export async function startDevice(platform: Platform, request: DeviceRequest): Promise<Started> {
  const { source, fill } = request;
  if (Object.hasOwn(BUILT_IN_KINDS, source)) {
    const kind = platform.kinds[BUILT_IN_KINDS[source]];
    return kind.start(await kind.builtIn(), []);
  }
  const [known, exports, { validateModule }, { specsOfModule, withSpecs }] = await Promise.all([
    specsFor(platform, request),
    platform.importModule(source),
    import('@opdiff/backends/validate-module'),
    import('../load/own-specs.ts'),
  ]);
  if (request.engine) {
    const { engine, module } = (await import('../load/engine-module.ts')).validateEngine(exports.default, source);
    return { ...(await startModule(platform, module, [])), engine };
  }
  const specs = withSpecs(known, specsOfModule(exports, source));
  return startModule(platform, validateModule(exports.default, source, specs), specs, fill);
}
