import {
  completeParams,
  makeCase,
  operandsOf,
  paramTable,
  repairedCase,
  type SomeParams,
  sizeNames,
  workOf,
} from '@opdiff/harness/case';
import { elementCount } from '@opdiff/harness/dtype';
import { messageOf, UsageError } from '@opdiff/harness/errors';
import type { Expected } from '@opdiff/harness/expected';
import { isRecord } from '@opdiff/harness/file-text';
import { DERIVED_PARTS, type GivenSpec, isDerived } from '@opdiff/harness/formula/derive';
import { erased, type OpSpec, type SomeOp } from '@opdiff/harness/op-spec';
import { FULL_PRECISION } from '@opdiff/harness/precision';
import { drawCase } from '@opdiff/harness/trial/draw';
import {
  ANYTHING,
  FieldPlace,
  type Fields,
  FUNCTION,
  fields,
  functionOr,
  listOf,
  mustBe,
  needed,
  OBJECT,
  oneOf,
  type Rule,
  type Rules,
  TEXT,
  tableOf,
} from '@opdiff/harness/validate';

const COMMON_PARAMS = ['input', 'poison', 'offsets'];
const MAX_DEFAULT_WORK = 2 ** 26;
const NAME = mustBe("letters, digits and _, such as 'my_op'", (name) => typeof name === 'string' && /^\w+$/.test(name));
const DEFAULT = mustBe('a number, or a function of the sizes', (value) => /number|function/.test(typeof value));
const VALUES = listOf(ANYTHING, 'a list of one or more values');
const PARAMS_BY_KIND: Readonly<Record<string, Rules>> = {
  size: { default: DEFAULT, drawUpTo: mustBe('the most that is drawn, 1 or more', (most) => Number(most) >= 1) },
  real: { default: DEFAULT, draws: listOf(ANYTHING, 'a list of the values that are drawn', 0) },
  choice: { values: VALUES },
  convention: { values: VALUES },
};

/** A spec is a class of the user's, so each of its parts may have more than opdiff reads. */
function having(rules: Rules): Rule {
  const all = Object.entries(rules).map(([key, rule]) => [key, needed(rule)]);
  return fields(Object.fromEntries(all), { others: 'any' });
}

function paramRule(name: string, params: FieldPlace): Rule {
  if (!/^\w+$/.test(name)) throw params.at(name).error('may have only letters, digits and _ in its name');
  if (COMMON_PARAMS.includes(name)) throw params.at(name).error('is a param that every op has already: rename yours');
  return (param, place) => {
    const rules = isRecord(param) ? PARAMS_BY_KIND[String(param.kind)] : undefined;
    if (rules === undefined) throw place.error('must be made with param.size, real, choice, flag or convention');
    having(rules)(param, place);
  };
}

/** A fixed type, or the name of a param that gives one. */
function typeRule({ params }: Pick<OpSpec, 'params'>, ...free: string[]): Rule {
  return oneOf([
    'f32',
    'i32',
    ...new Set([...free, ...Object.keys(params).filter((name) => 'values' in params[name])]),
  ]);
}

function operandRule(spec: OpSpec): Rule {
  return having({
    access: oneOf(['read', 'write', 'update']),
    type: typeRule(spec),
    shape: mustBe('a function, such as ({ count }) => ({ count })', (shape) => typeof shape === 'function'),
  });
}

/** A plan leaves an impossible case out, which its author would never notice. */
function caseRule(spec: OpSpec): Rule {
  return (row, place) => {
    OBJECT(row, place);
    const keys = [...Object.keys(paramTable(spec)), 'why', 'level', 'derived'];
    const stray = Object.keys(row as Fields).find((key) => !keys.includes(key));
    if (stray !== undefined) throw place.unknown('param', stray, keys);
    if (repairedCase(spec, row as SomeParams) === undefined) makeCase(spec, row as SomeParams);
  };
}

function inputRule({ params }: GivenSpec, type: Rule): Rule {
  const sizes = sizeNames({ params });
  const axis: Rule = (given, place) => {
    if (!sizes.includes(String(given)) && !(Number.isInteger(given) && Number(given) > 0))
      throw place.unknown('size', String(given), sizes);
  };
  const shape = functionOr(listOf(axis, "a list of axes, such as ['rows', 'cols']"));
  const isRange = (given: unknown): boolean => Array.isArray(given) && given.length === 2 && given[0] <= given[1];
  const range = functionOr(mustBe('[least, greatest], such as [0, Infinity]', isRange));
  const when = oneOf(
    Object.keys(params).filter((name) => 'values' in params[name] && typeof params[name].values[0] === 'boolean'),
  );
  return (given, place) => {
    if (!isRecord(given)) return shape(given, place);
    const bounds = given.type === 'i32' ? needed(range) : range;
    fields({ shape: needed(shape), type, range: bounds, when, padded: ANYTHING })(given, place);
  };
}

/** What a `FormulaSpec` states, before anything is derived from it. */
function checkFormula(spec: GivenSpec): void {
  const place = new FieldPlace('');
  having({ name: NAME, params: tableOf(paramRule) })(spec, place);
  const type = typeRule(spec, 'act_type');
  having({
    inputs: tableOf(() => inputRule(spec, type)),
    compute: mustBe('a method, compute(inputs, params)', (value) => typeof value === 'function'),
    outputTypes: tableOf(() => type),
    derives: listOf(oneOf(DERIVED_PARTS), 'a list', 0),
    families: OBJECT,
    cases: listOf(OBJECT, 'a list, such as [{ why, count: 1 }]', 0),
    faults: listOf(OBJECT, 'a list of { name, class, looksLike, compute() }', 0),
  })(spec, place);
  const { operands } = erased(spec);
  const stray = Object.keys(spec.outputTypes).find((name) => !(name in operands));
  if (stray !== undefined) throw place.at('outputTypes').unknown('output', stray, Object.keys(operands));
}

function checkForm(spec: OpSpec): void {
  const form = having({
    name: NAME,
    params: tableOf(paramRule),
    operands: tableOf(() => operandRule(spec)),
    families: tableOf(() => having({ draw: FUNCTION })),
    reference: mustBe('a method, reference(inputs, params, arithmetic)', (value) => typeof value === 'function'),
  });
  const place = new FieldPlace('');
  form(spec, place);
  demand(Object.keys(spec.families).length > 0, 'families needs an entry: { uniform: { about, draw } }');
  const hasOutput = Object.values(spec.operands).some(({ access }) => access !== 'read');
  demand(hasOutput, "it has no output: give an operand access: 'write'");
  for (const { name, shape } of operandsOf(spec, completeParams(spec, {}))) {
    demand(shape.every(Number.isInteger), `the shape of ${name} must give whole numbers, not [${shape.map(String)}]`);
  }
  const fault = having({ name: TEXT, looksLike: TEXT, outputs: FUNCTION });
  listOf(fault, 'a list of { name, class, looksLike, outputs() }', 0)(spec.faults, place.at('faults'));
  listOf(caseRule(spec), 'a list, such as [{ why, count: 1 }]', 0)(spec.cases, place.at('cases'));
}

function demand(condition: unknown, problem: string): asserts condition {
  if (!condition) throw new Error(problem);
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
  const usual = repairedCase(spec, {}) ?? makeCase(spec, {});
  demand(
    !isDerived(spec) || workOf(usual) <= MAX_DEFAULT_WORK,
    `its default case, ${usual.id}, is too large to try at each start. Give small defaults, and list real sizes under typical`,
  );
  const drawn = drawCase(usual, 0);
  const expected = drawn.expected(drawn.arithmetic(FULL_PRECISION, false));
  for (const { name, shape } of drawn.outputs) checkExpected(name, elementCount(shape), expected?.[name]);
  const undefinedOutput = drawn.outputs.find(({ name }) => expected[name].value.some(Number.isNaN));
  demand(
    !isDerived(spec) || undefinedOutput === undefined,
    `${undefinedOutput?.name} holds NaN in ${drawn.id}. Confine what goes into a root or a logarithm: x: { shape: […], range: [0, Infinity] }`,
  );
}

/** Checks a user's spec, down to a trial of its default case. The `UsageError` names the first mistake. */
export function checkSpec(op: SomeOp, origin: string): OpSpec {
  try {
    if ('derives' in op) checkFormula(op as GivenSpec);
    const spec = erased(op);
    checkForm(spec);
    checkReference(spec);
    return spec;
  } catch (error) {
    if (error instanceof UsageError && error.message.startsWith('the formula of')) throw error;
    const label = op.name ?? op.constructor.name;
    throw new UsageError(`the op ${label} in ${origin} is malformed: ${messageOf(error)}`, { cause: error });
  }
}
