import type { BackendModule } from '@opdiff/backends/module';
import { checkKind, nameFromPath } from '@opdiff/backends/validate-module';
import { UsageError } from '@opdiff/harness/errors';
import { OPERAND_PRECISIONS } from '@opdiff/harness/precision';
import { unknownName } from '@opdiff/harness/suggest';
import { type Rig, rig } from '../serve/rig.ts';

type AnyEngine = NonNullable<Rig['engine']>;

const KEYS = ['name', 'kind', 'features', 'precision', 'load', 'counters'];
const EXAMPLE = "export default { kind: 'webgpu', load({ device, capacity }) { … } }";

function validateEngine(exported: unknown, path: string): AnyEngine {
  const fields = (exported ?? {}) as Readonly<Record<string, unknown>>;
  if (fields.ops !== undefined) throw new UsageError(`${path} has ops, so it is a backend: give it to --backend`);
  if (typeof fields.load !== 'function') {
    throw new UsageError(`the default export of ${path} must be an object with load(): ${EXAMPLE}`);
  }
  const stray = Object.keys(fields).find((key) => !KEYS.includes(key) && !key.startsWith('_'));
  if (stray !== undefined) {
    throw new UsageError(`${unknownName('key', stray, KEYS, `in ${path}`).message} Start a key of your own with "_".`);
  }
  checkKind(fields, path);
  const { name = path, precision = 'f32', counters = () => {} } = fields;
  if (typeof name !== 'string' || name.trim() === '') throw new UsageError(`name in ${path} must be text`);
  if (typeof counters !== 'function') throw new UsageError(`counters in ${path} must be a function`);
  if (!OPERAND_PRECISIONS.some((known) => known === precision)) {
    throw unknownName('precision', String(precision), OPERAND_PRECISIONS, `in ${path}`);
  }
  return exported as AnyEngine;
}

/** Puts a user's engine on the rig, and gives a backend without kernels that starts the device which it needs. */
export function hostEngine(exported: unknown, path: string): BackendModule {
  rig.engine = validateEngine(exported, path);
  const { name = nameFromPath(path), kind, features } = rig.engine;
  const setup = (context: unknown): void => {
    rig.adapter = (context as Pick<Rig, 'adapter'>).adapter;
  };
  return { name, kind, features, ops: {}, setup: kind === 'webgpu' ? setup : undefined };
}
