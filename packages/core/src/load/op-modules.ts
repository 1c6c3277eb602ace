import { isExecSource } from '@opdiff/backends/exec/source';
import { installWebGpu } from '@opdiff/backends/webgpu/dawn';
import type { ClientInfo } from '@opdiff/harness/device';
import { UsageError } from '@opdiff/harness/errors';
import type { OpSpec } from '@opdiff/harness/op-spec';
import type { BackendRecord } from '@opdiff/harness/report';
import type { SuiteContext } from '@opdiff/harness/suite';
import { ALL_OPS } from '@opdiff/ops/index';
import { importModule } from './import-module.ts';
import { isUsers, nameTaken, specsOfModule, withSpecs } from './own-specs.ts';
import { ORIGINS } from './same-reference.ts';

/** A started backend, which has said which users' ops it has kernels for. */
export type StartedBackend = Pick<BackendRecord, 'name' | 'source' | 'ownOps'> & Pick<ClientInfo, 'traced'>;

/** The ops that a module or a client brings. This runs a module's top level, in this process. */
export async function specsAt(path: string): Promise<OpSpec[]> {
  if (isExecSource(path)) return (await import('./traced-specs.ts')).tracedSpecs(path);
  // The module may be a WebGPU backend as well.
  installWebGpu();
  return specsOfModule(await importModule(path), path);
}

/** The built-in ops, and those of these modules. */
export async function loadSpecs(opModules: readonly string[] = []): Promise<OpSpec[]> {
  const own: OpSpec[] = [];
  for (const path of opModules) {
    const found = await specsAt(path);
    if (found.length === 0) throw new UsageError(`${path} exports no op. Export a class that extends OpSpec`);
    const taken = found.find((spec) => own.some(({ name }) => name === spec.name));
    if (taken !== undefined) throw nameTaken(taken, path);
    own.push(...found);
  }
  return withSpecs(ALL_OPS, own);
}

export function startedBackends({ sessions, checkedOnly = [] }: SuiteContext): StartedBackend[] {
  return [...sessions, ...checkedOnly].map(({ backend: { source }, info: { name, ownOps, client } }) => ({
    name,
    source,
    ownOps,
    traced: client?.traced,
  }));
}

/** Adds the ops that the run's backends bring. A backend is imported here only if it has said that it brings one. */
export async function withBackendsSpecs(
  known: readonly OpSpec[],
  backends: readonly StartedBackend[],
): Promise<OpSpec[]> {
  let specs = [...known];
  for (const { source, ownOps = [], traced = [] } of backends) {
    const isKnown = (op: string): boolean => {
      const spec = specs.find((each) => each.name === op && isUsers(each));
      // Under a traced op's name, another backend may mean something else.
      return spec !== undefined && (ORIGINS.get(spec)?.clients.has(source) ?? !traced.includes(op));
    };
    if (ownOps.every(isKnown)) continue;
    const brought = await specsAt(source);
    specs = withSpecs(
      specs,
      brought.filter(({ name, replacesBuiltIn }) => !replacesBuiltIn || ownOps.includes(name)),
    );
  }
  return specs;
}
