import { installWebGpu } from '@opdiff/backends/webgpu/dawn';
import { UsageError } from '@opdiff/harness/errors';
import type { OpSpec } from '@opdiff/harness/op-spec';
import type { Session } from '@opdiff/harness/session';
import { ALL_OPS } from '@opdiff/ops/index';
import { importModule } from './import-module.ts';
import { nameTaken, specsOfModule, withSpecs } from './own-specs.ts';

async function specsAt(path: string): Promise<OpSpec[]> {
  // The module may be a WebGPU backend as well.
  installWebGpu();
  return specsOfModule(await importModule(path), path);
}

/** The built-in ops, and those of these modules. */
export async function loadSpecs(opModules: readonly string[] = []): Promise<OpSpec[]> {
  const specs = [...ALL_OPS];
  for (const path of opModules) {
    const found = await specsAt(path);
    if (found.length === 0) throw new UsageError(`${path} exports no op. Export a class that extends OpSpec`);
    const taken = found.find((spec) => specs.some(({ name }) => name === spec.name));
    if (taken !== undefined) throw nameTaken(taken, path);
    specs.push(...found);
  }
  return specs;
}

/** Adds the ops that backend modules bring. Only a module with a kernel for an unknown op is imported here. */
export async function withBackendsSpecs(known: readonly OpSpec[], sessions: readonly Session[]): Promise<OpSpec[]> {
  let specs = [...known];
  for (const { backend, info } of sessions) {
    const names = new Set(specs.map(({ name }) => name));
    if (info.kernels.some(({ op }) => !names.has(op))) specs = withSpecs(specs, await specsAt(backend.source));
  }
  return specs;
}
