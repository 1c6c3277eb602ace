import { paramTable } from '@opdiff/harness/case';
import { UsageError } from '@opdiff/harness/errors';
import type { OpSpec } from '@opdiff/harness/op-spec';
import type { Precision } from '@opdiff/harness/precision';
import { unknownName } from '@opdiff/harness/suggest';
import { checkDeclaredParams } from './declared-params.ts';
import { completePrecision } from './kernel-table.ts';
import type { BackendModule } from './module.ts';

type Fields = Readonly<Record<string, unknown>>;

/** Where in the module a value stands, and the ops against which it is checked. */
interface Place {
  readonly label: string;
  readonly specs: readonly OpSpec[];
}

const KINDS = ['host', 'webgpu', 'webgl'];
const DECLARATION_KEYS = ['accepts', 'supports', 'precision'];
const MODULE_KEYS = ['name', 'kind', 'ops', 'specs', 'features', 'setup', 'teardown', ...DECLARATION_KEYS];
const KERNEL_KEYS = ['name', 'run', 'pack', 'params', ...DECLARATION_KEYS];
const FUNCTION_KEYS = ['setup', 'teardown', 'supports', 'run', 'pack'];
const EXAMPLE = "export default { name: 'my-kernels', ops: { matvec({ w, x, y }, { rows, cols }) { … } } }";

function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The values of each convention. */
function conventionsOf(specs: readonly OpSpec[]): Map<string, unknown[]> {
  const conventions = new Map<string, unknown[]>();
  for (const [name, param] of specs.flatMap((spec) => Object.entries(paramTable(spec)))) {
    if (param.kind !== 'convention') continue;
    conventions.set(name, [...new Set([...(conventions.get(name) ?? []), ...param.values])]);
  }
  return conventions;
}

function checkAcceptedValues(name: string, values: unknown, valid: readonly unknown[], label: string): void {
  if (!Array.isArray(values) || values.length === 0) {
    throw new UsageError(`accepts.${name} in ${label} must list one or more of ${JSON.stringify(valid)}`);
  }
  for (const value of values.filter((candidate) => !valid.includes(candidate))) {
    if (typeof valid[0] === 'boolean') {
      throw new UsageError(`accepts.${name} in ${label} takes true and false, not ${JSON.stringify(value)}`);
    }
    throw unknownName(`${name} value`, String(value), valid.map(String), `in ${label}`);
  }
}

function checkAccepts(accepts: unknown, { label, specs }: Place): void {
  if (!isFields(accepts)) throw new UsageError(`accepts in ${label} must be an object, such as { in_place: [true] }`);
  const conventions = conventionsOf(specs);
  for (const [name, values] of Object.entries(accepts)) {
    const valid = conventions.get(name);
    if (valid !== undefined) {
      checkAcceptedValues(name, values, valid, label);
    } else if (specs.some((spec) => Object.hasOwn(spec.params, name))) {
      throw new UsageError(`${name} in the accepts of ${label} is no convention. Limit it with supports(params)`);
    } else {
      throw unknownName('convention', name, [...conventions.keys()], `in ${label}`);
    }
  }
}

/** What a backend and a kernel have in common. A key that starts with `_` is the author's own. */
function checkFields(fields: Fields, keys: readonly string[], place: Place): void {
  const { label } = place;
  const stray = Object.keys(fields).find((key) => !keys.includes(key) && !key.startsWith('_'));
  if (stray !== undefined) {
    const { message } = unknownName('key', stray, keys, `in ${label}`);
    throw new UsageError(`${message} Start a key of your own with "_".`);
  }
  const notFunction = FUNCTION_KEYS.find((key) => fields[key] !== undefined && typeof fields[key] !== 'function');
  if (notFunction !== undefined) throw new UsageError(`${notFunction} in ${label} must be a function`);
  if (fields.name !== undefined && (typeof fields.name !== 'string' || fields.name.trim() === '')) {
    throw new UsageError(`name in ${label} must be a string that is not empty`);
  }
  if (fields.accepts !== undefined) checkAccepts(fields.accepts, place);
  if (typeof fields.precision !== 'function') completePrecision(fields.precision as Partial<Precision>, label);
}

function checkKernel(kernel: unknown, spec: OpSpec, place: Place): void {
  if (isFields(kernel)) checkFields(kernel, KERNEL_KEYS, place);
  if (!isFields(kernel) || kernel.run === undefined) {
    throw new UsageError(`${place.label} must be a function, an object with run(), or an array of such objects`);
  }
  if (kernel.params !== undefined) checkDeclaredParams(kernel.params, spec, place.label);
}

function checkEntry(entry: unknown, spec: OpSpec, place: Place): void {
  if (typeof entry === 'function') return;
  const kernels: unknown[] = Array.isArray(entry) ? entry : [entry];
  if (kernels.length === 0) throw new UsageError(`${place.label} lists no kernel`);
  for (const kernel of kernels) checkKernel(kernel, spec, place);
  const names = kernels.map((kernel) => (kernel as Fields).name);
  if (kernels.length > 1 && (names.includes(undefined) || new Set(names).size < names.length)) {
    throw new UsageError(`${place.label} has several kernels, so each needs a name of its own`);
  }
}

function checkOps(ops: unknown, { label, specs }: Place): void {
  if (!isFields(ops) || Object.keys(ops).length === 0) {
    throw new UsageError(`${label} has no ops. Give it at least one: ${EXAMPLE}`);
  }
  const opNames = specs.map((spec) => spec.name);
  for (const [op, entry] of Object.entries(ops)) {
    if (!opNames.includes(op)) throw unknownName('op', op, opNames, `in ${label}`);
    checkEntry(entry, specs[opNames.indexOf(op)], { label: `ops.${op} of ${label}`, specs });
  }
}

export function checkKind({ kind = 'host', features = [] }: Fields, label: string): void {
  if (!KINDS.includes(kind as string)) throw unknownName('kind', String(kind), KINDS, `in ${label}`);
  if (!Array.isArray(features) || features.some((feature) => typeof feature !== 'string')) {
    throw new UsageError(`features in ${label} must list names, such as ['shader-f16']`);
  }
  if (features.length > 0 && kind !== 'webgpu') throw new UsageError(`features in ${label} needs kind: 'webgpu'`);
}

/** The name of a backend that states none: its file's. */
export function nameFromPath(path: string): string {
  return path.replace(/^.*[\\/]/, '').replace(/\.\w+$/, '');
}

/** Checks the default export of the module at `path`, and throws a `UsageError` that names the first mistake. */
export function validateModule(exported: unknown, path: string, specs: readonly OpSpec[]): BackendModule {
  if (!isFields(exported)) throw new UsageError(`the default export of ${path} must be an object: ${EXAMPLE}`);
  const place = { label: path, specs };
  checkFields(exported, MODULE_KEYS, place);
  checkKind(exported, path);
  checkOps(exported.ops, place);
  const named = exported.name === undefined ? { ...exported, name: nameFromPath(path) } : exported;
  return named as unknown as BackendModule;
}
