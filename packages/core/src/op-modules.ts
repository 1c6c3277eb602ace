import { UsageError } from '@opdiff/harness/errors';
import { erased, type OpSpec, type SomeOp } from '@opdiff/harness/op-spec';
import { ALL_OPS } from '@opdiff/ops/index';
import { importModule } from './loader/import-module.ts';
import { requireFile } from './loader/module-file.ts';

function hasReference(value: unknown): value is SomeOp {
  return typeof (value as Partial<SomeOp> | undefined)?.reference === 'function';
}

/** Known by shape, since a user's module may have its own copy of `OpSpec`. */
function specsIn(exported: unknown): OpSpec[] {
  if (Array.isArray(exported)) return exported.flatMap(specsIn);
  if (typeof exported === 'function' && hasReference(exported.prototype))
    return [erased(Reflect.construct(exported, []))];
  return hasReference(exported) ? [erased(exported)] : [];
}

/** The built-in ops, and the spec classes and instances that these modules export. */
export async function loadSpecs(opModules: readonly string[] = []): Promise<OpSpec[]> {
  const specs = [...ALL_OPS];
  for (const path of opModules) {
    requireFile(path);
    const found = specsIn([...new Set(Object.values(await importModule(path)))]);
    if (found.length === 0) throw new UsageError(`${path} exports no op. Export a class that extends OpSpec`);
    for (const spec of found) {
      if (specs.some(({ name }) => name === spec.name)) {
        throw new UsageError(`${path} exports the op "${spec.name}", and there is one of that name already. Rename it`);
      }
      specs.push(spec);
    }
  }
  return specs;
}
