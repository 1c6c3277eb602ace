import { paramTable, valueProblem } from '@opdiff/harness/case';
import { UsageError } from '@opdiff/harness/errors';
import { isRecord } from '@opdiff/harness/file-text';
import type { OpSpec } from '@opdiff/harness/op-spec';
import type { Param, ParamValue } from '@opdiff/harness/params';
import {
  ANYTHING,
  type Fields,
  FUNCTION,
  fields,
  functionOr,
  listOf,
  oneOf,
  type Rule,
  type Rules,
  shown,
  TEXT,
  tableOf,
  validate,
} from '@opdiff/harness/validate';
import { PRECISION } from './kernel-table.ts';
import type { BackendModule } from './module.ts';

const EXAMPLE = "export default { name: 'my-kernels', ops: { matvec({ w, x, y }, { rows, cols }) { … } } }";

/** What a backend and an engine both say of the device that they need. */
export const DEVICE_RULES: Rules = {
  name: TEXT,
  kind: oneOf(['host', 'webgpu', 'webgl']),
  features: listOf(TEXT, "a list of names, such as ['shader-f16']", 0),
};

function acceptsRule(specs: readonly OpSpec[]): Rule {
  const params = specs.flatMap((spec) => Object.entries(paramTable(spec)));
  const conventions = params.flatMap(([name, param]) => (param.kind === 'convention' ? [{ name, ...param }] : []));
  return tableOf((name, place) => {
    const valid = [...new Set(conventions.flatMap((each) => (each.name === name ? each.values : [])))];
    if (valid.length > 0) return listOf(oneOf(valid), `a list of one or more of ${JSON.stringify(valid)}`);
    if (params.some(([known]) => known === name)) {
      throw place.at(name).error('is not a convention. Limit it with params, or with supports(params)');
    }
    throw place.unknown('convention', name, [...new Set(conventions.map((each) => each.name))]);
  });
}

function valueRule(name: string, param: Param): Rule {
  return (value, place) => {
    const problem = valueProblem(name, param, value as ParamValue);
    if (problem !== undefined) throw new UsageError(`${place}: ${problem}, not ${shown(value)}`);
  };
}

/** A kernel's `params`: the shapes that it takes. */
function shapesRule(spec: OpSpec): Rule {
  const table = paramTable(spec);
  const words = 'a list of values, or a function: { head_dim: [64, 128], value_dim: (p) => p.key_dim }';
  return tableOf((name, place) => {
    if (!Object.hasOwn(table, name)) throw place.unknown('param', name, Object.keys(spec.params));
    if (table[name].kind === 'convention' && !table[name].unasked)
      throw place.at(name).error('is a convention: list it in accepts');
    return functionOr(listOf(valueRule(name, table[name]), words));
  });
}

function kernelsRule(spec: OpSpec, declarations: Rules): Rule {
  const rules = { name: TEXT, run: FUNCTION, pack: FUNCTION, params: shapesRule(spec), ...declarations };
  return functionOr((entry, place) => {
    const kernels = [entry].flat();
    if (kernels.length === 0) throw place.error('lists no kernel');
    for (const kernel of kernels) {
      if (isRecord(kernel)) fields(rules, { others: 'with _' })(kernel, place);
      // A kernel from `wgsl()` goes by the names of its op's operands and axes.
      if (isRecord(kernel) && typeof kernel._forOp === 'function') kernel._forOp(spec);
      if (isRecord(kernel) && kernel.run !== undefined) continue;
      throw place.error('must be a function, an object with run(), or an array of such objects');
    }
    const names = new Set(kernels.flatMap((kernel) => (kernel as Fields).name ?? []));
    if (kernels.length > 1 && names.size < kernels.length) {
      throw place.error('has several kernels, so each needs a name of its own');
    }
  });
}

function moduleRules(specs: readonly OpSpec[]): Rules {
  const declarations = { accepts: acceptsRule(specs), supports: FUNCTION, precision: functionOr(PRECISION) };
  const names = specs.map(({ name }) => name);
  const ops = tableOf((op, place) => {
    if (!names.includes(op)) throw place.unknown('op', op, names);
    return kernelsRule(specs[names.indexOf(op)], declarations);
  });
  return { ...DEVICE_RULES, ops, specs: ANYTHING, setup: FUNCTION, teardown: FUNCTION, ...declarations };
}

/** Checks the default export of a backend's or an engine's module. */
export function validateExport(exported: unknown, path: string, rules: Rules, example: string): Fields {
  if (!isRecord(exported)) throw new UsageError(`the default export of ${path} must be an object: ${example}`);
  validate(exported, fields(rules, { others: 'with _' }), path);
  const { kind, features = [] } = exported as Partial<BackendModule>;
  if (features.length > 0 && kind !== 'webgpu') throw new UsageError(`features in ${path} needs kind: 'webgpu'`);
  return exported;
}

/** The name of a backend that states none: its file's. */
export function nameFromPath(path: string): string {
  return path.replace(/^.*[\\/]/, '').replace(/\.\w+$/, '');
}

/** The default export of the module at `path`, if it is a valid backend for these ops. */
export function validateModule(exported: unknown, path: string, specs: readonly OpSpec[]): BackendModule {
  const module: Partial<BackendModule> = validateExport(exported, path, moduleRules(specs), EXAMPLE);
  if (Object.keys(module.ops ?? {}).length === 0) {
    throw new UsageError(`${path} has no ops. Give it at least one: ${EXAMPLE}`);
  }
  if (module.name !== undefined) return module as BackendModule;
  // A copy would lose the methods of a class, such as `setup`.
  return Object.create(module, { name: { value: nameFromPath(path) } });
}
