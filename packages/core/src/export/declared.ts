// Kernels that are only declared here, by flags or by a manifest, and run on another machine.

import { completePrecision } from '@opdiff/backends/kernel-table';
import type { BackendModule, KernelContext, KernelObject } from '@opdiff/backends/module';
import { validateModule } from '@opdiff/backends/validate-module';
import { paramTable } from '@opdiff/harness/case';
import type { Accepts, Backend } from '@opdiff/harness/device';
import type { OpSpec } from '@opdiff/harness/op-spec';
import type { Precision } from '@opdiff/harness/precision';
import { unknownName } from '@opdiff/harness/suggest';
import { NODE } from '../serve/node.ts';
import { startModule } from '../serve/start.ts';

const PLAIN_NAME = 'exported';

/** What the flags of `export` say of a kernel. */
export interface Declared {
  readonly accepts?: Accepts;
  readonly params?: Accepts;
  readonly precision?: Precision;
  readonly gpu?: boolean;
}

/** What `--precision` comes to. Throws a `UsageError` for a key or a value that means nothing. */
export function precisionOf(pairs: object | undefined): Precision | undefined {
  return pairs && completePrecision(pairs, 'the flags');
}

export function runsElsewhere(): never {
  throw new Error('this kernel runs on another machine');
}

/** A backend that answers for the module's declarations. */
export function declaredBackend(module: BackendModule, specs: readonly OpSpec[], gpu = false): Backend {
  return {
    source: module.name,
    name: module.name,
    async start() {
      const { device } = await startModule(NODE, module, specs);
      Object.assign(device.info, { gpu, adapter: `outputs from another machine${gpu ? "'s GPU" : ''}` });
      return device;
    },
  };
}

/** A name that none of the ops has would test nothing, and seem to. */
function checkNames({ accepts = {}, params = {} }: Declared, specs: readonly OpSpec[]): void {
  const known = [...new Set(specs.flatMap((spec) => Object.keys(paramTable(spec))))];
  const stray = Object.keys({ ...accepts, ...params }).find((name) => !known.includes(name));
  if (stray !== undefined) throw unknownName('param', stray, known, 'for the ops to export');
}

/** A kernel for each of these ops. With `takesAny`, it accepts every value of the conventions that are not declared. */
export function plainBackend(specs: readonly OpSpec[], declared: Declared, takesAny: boolean): Backend {
  checkNames(declared, specs);
  const { accepts, params = {}, precision, gpu } = declared;
  const kernelFor = (spec: OpSpec): KernelObject<unknown, KernelContext> => ({
    run: runsElsewhere,
    params: Object.fromEntries(Object.entries(params).filter(([name]) => Object.hasOwn(paramTable(spec), name))),
  });
  const ops = Object.fromEntries(specs.map((spec) => [spec.name, kernelFor(spec)]));
  const module = validateModule({ name: PLAIN_NAME, accepts, precision, ops }, 'the flags', specs);
  return declaredBackend({ ...module, acceptsAll: takesAny }, specs, gpu);
}
