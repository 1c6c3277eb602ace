import { type Case, INPUT_TURN, makeCase, paramTable } from './case.ts';
import { UsageError } from './errors.ts';
import type { OpSpec } from './op-spec.ts';
import { type Param, type ParamTable, type ParamValue, size } from './params.ts';
import { unknownName } from './suggest.ts';

const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

export function findOp(name: string, specs: readonly OpSpec[]): OpSpec {
  const names = specs.map((spec) => spec.name);
  if (!names.includes(name)) throw unknownName('op', name, names);
  return specs[names.indexOf(name)];
}

/** Without a name, all of them. */
export function findOps(names: readonly string[], specs: readonly OpSpec[]): readonly OpSpec[] {
  return names.length === 0 ? specs : [...new Set(names)].map((name) => findOp(name, specs));
}

function parseValue(name: string, param: Param, text: string, id: string): ParamValue {
  if ('values' in param) {
    const value = param.values.find((valid) => String(valid) === text);
    if (value === undefined) throw unknownName(name, text, param.values.map(String), `in case ${JSON.stringify(id)}`);
    return value;
  }
  if (DECIMAL.test(text)) return Number(text);
  throw malformed(id, `${name} must be a number, not ${JSON.stringify(text)}`);
}

function malformed(id: string, problem: string): UsageError {
  return new UsageError(`malformed case id ${JSON.stringify(id)}: ${problem}. An id looks like matvec:rows=3,cols=65.`);
}

/** Throws a `UsageError` that names what is wrong with the id. */
export function parseCase(id: string, specs: readonly OpSpec[]): Case {
  const colon = id.indexOf(':');
  const name = (colon < 0 ? id : id.slice(0, colon)).trim();
  if (!/^[\w.-]+$/.test(name)) throw malformed(id, 'it must start with the name of an op and a colon');
  const spec = findOp(name, specs);
  const table: ParamTable = { ...paramTable(spec), [INPUT_TURN]: size('', { default: 0, drawUpTo: 0 }) };
  const pairs = colon < 0 || id.slice(colon + 1).trim() === '' ? [] : id.slice(colon + 1).split(',');
  const given: Record<string, ParamValue> = {};
  for (const pair of pairs) {
    const [key, text, ...rest] = pair.split('=').map((part) => part.trim());
    if (!key || !text || rest.length > 0) throw malformed(id, `${JSON.stringify(pair)} is not param=value`);
    if (!Object.hasOwn(table, key)) throw unknownName('param', key, Object.keys(table), `of ${spec.name}`);
    if (key in given) throw malformed(id, `${key} is given twice`);
    given[key] = parseValue(key, table[key], text, id);
  }
  return makeCase(spec, given);
}
