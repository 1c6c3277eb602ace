import { completeParams, makeCase, operandsOf, paramTable, repairedCase } from '@opdiff/harness/case';
import { elementCount } from '@opdiff/harness/dtype';
import { messageOf, UsageError } from '@opdiff/harness/errors';
import type { Expected } from '@opdiff/harness/expected';
import type { OpSpec } from '@opdiff/harness/op-spec';
import { FULL_PRECISION } from '@opdiff/harness/precision';
import { unknownName } from '@opdiff/harness/suggest';
import { drawCase } from '@opdiff/harness/trial/draw';

const PARAM_KINDS = ['size', 'real', 'choice', 'convention'];
const COMMON_PARAMS = ['input', 'poison', 'offsets'];
const ACCESSES = ['read', 'write', 'update'];

function demand(condition: unknown, problem: string): asserts condition {
  if (!condition) throw new Error(problem);
}

function entriesOf<Value>(table: Readonly<Record<string, Value>>, what: string): [string, Value][] {
  demand(typeof table === 'object' && table !== null && !Array.isArray(table), `${what} must be an object`);
  return Object.entries(table);
}

function checkParams({ params }: OpSpec): void {
  for (const [name, param] of entriesOf(params, 'params')) {
    demand(/^\w+$/.test(name), `the name of the param "${name}" may hold only letters, digits and _`);
    demand(!COMMON_PARAMS.includes(name), `every op has a param named ${name} already: rename yours`);
    demand(PARAM_KINDS.includes(param?.kind), `make params.${name} with param.size, real, choice, flag or convention`);
    if (param.kind === 'size') demand(param.drawUpTo >= 1, `params.${name} needs drawUpTo, the most that is drawn`);
    if (param.kind === 'real') demand(Array.isArray(param.draws), `params.${name} needs draws, a list of values`);
    demand('values' in param ? param.values?.length : param.default !== undefined, `params.${name} has no default`);
  }
}

function checkOperands({ operands, params }: OpSpec): void {
  const types = ['f32', 'i32', ...Object.keys(params).filter((name) => 'values' in params[name])];
  const entries = entriesOf(operands, 'operands');
  for (const [name, operand] of entries) {
    const where = `of operands.${name}`;
    if (!ACCESSES.includes(operand?.access)) throw unknownName('access', String(operand?.access), ACCESSES, where);
    if (!types.includes(operand.type)) throw unknownName('type', String(operand.type), types, where);
    demand(typeof operand.shape === 'function', `the shape ${where} must be a function: ({ count }) => ({ count })`);
  }
  const hasOutput = entries.some(([, { access }]) => access !== 'read');
  demand(hasOutput, "it has no output: give an operand access: 'write'");
}

function checkFamiliesAndFaults({ families, faults = [] }: OpSpec): void {
  const entries = entriesOf(families, 'families');
  demand(entries.length > 0, 'families needs an entry: { uniform: { about, draw } }');
  for (const [name, family] of entries) demand(typeof family?.draw === 'function', `families.${name} needs draw()`);
  const isFault = ({ name, looksLike, outputs }: OpSpec['faults'][number]): boolean =>
    typeof name === 'string' && typeof looksLike === 'string' && typeof outputs === 'function';
  demand(Array.isArray(faults) && faults.every(isFault), 'faults must list { name, class, looksLike, outputs() }');
}

/** A plan leaves an impossible case out, which its author would never notice. */
function checkCases(spec: OpSpec): void {
  demand(Array.isArray(spec.cases), 'cases must be a list, such as [{ why, count: 1 }]');
  const keys = [...Object.keys(paramTable(spec)), 'why', 'level'];
  for (const [index, row] of spec.cases.entries()) {
    const stray = Object.keys(row).find((key) => !keys.includes(key));
    if (stray !== undefined) throw unknownName('param', stray, keys, `in cases[${index}]`);
    if (repairedCase(spec, row) === undefined) makeCase(spec, row);
  }
}

function checkShapes(spec: OpSpec): void {
  for (const { name, shape } of operandsOf(spec, completeParams(spec, {}))) {
    demand(shape.every(Number.isInteger), `the shape of ${name} must give whole numbers, not [${shape.map(String)}]`);
  }
}

function checkExpected(name: string, count: number, expected: Expected | undefined): void {
  const fits = (values: unknown): boolean => values instanceof Float64Array && values.length === count;
  demand(
    fits(expected?.value) && (expected?.radius === undefined || fits(expected.radius)),
    `reference() must give { ${name}: { value, radius } }, each a Float64Array with all ${count} elements`,
  );
  const bad = expected?.radius?.find((radius) => !(radius >= 0));
  demand(bad === undefined, `reference() gives ${name} a radius of ${bad}: it must be 0 or more`);
}

function checkReference(spec: OpSpec): void {
  demand(typeof spec.reference === 'function', 'it needs a method reference(inputs, params, arithmetic)');
  const drawn = drawCase(repairedCase(spec, {}) ?? makeCase(spec, {}), 0);
  const expected = drawn.expected(drawn.arithmetic(FULL_PRECISION, false));
  for (const { name, shape } of drawn.outputs) checkExpected(name, elementCount(shape), expected?.[name]);
}

const CHECKS = [checkParams, checkOperands, checkFamiliesAndFaults, checkShapes, checkCases, checkReference];

/** Checks a user's spec, down to a trial of its default case. The `UsageError` names the first mistake. */
export function checkSpec(spec: OpSpec, origin: string): void {
  try {
    const isName = typeof spec.name === 'string' && /^\w+$/.test(spec.name);
    demand(isName, "it needs a name of letters, digits and _, such as name = 'my_op'");
    for (const check of CHECKS) check(spec);
  } catch (error) {
    const label = spec.name ?? spec.constructor.name;
    throw new UsageError(`the op ${label} in ${origin} is malformed: ${messageOf(error)}`, { cause: error });
  }
}
