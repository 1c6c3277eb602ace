import { CONVENTIONS } from './conventions.ts';
import { BLOCKS, byteLength, type DType, elementCount, isQuant } from './dtype.ts';
import { UsageError } from './errors.ts';
import { cached } from './helpers.ts';
import type { OpSpec } from './op-spec.ts';
import type { ResolvedOperand } from './operand.ts';
import {
  choice,
  describeSwitches,
  isOn,
  type Param,
  type Params,
  type ParamTable,
  type ParamValue,
  type SizeParam,
  switchesOf,
} from './params.ts';

/** An op with a value for every param. With a seed, its id fixes every input byte. */
export interface Case {
  readonly spec: OpSpec;
  readonly params: Params;
  readonly id: string;
}

export type SomeParams = Readonly<Record<string, ParamValue | undefined>>;

/** Which part of a long sum a sweep covers. Only cases past the first turn have this param. */
export const INPUT_TURN = 'input_turn';

const POISON = choice('what fills memory that must not matter', ['huge', 'nan']);
const tables = new WeakMap<object, ParamTable>();

/** The op's own params, and those that every op has. */
export function paramTable(spec: Pick<OpSpec, 'params' | 'families'>): ParamTable {
  return cached(tables, spec, () => {
    const input = choice('the input family', Object.keys(spec.families));
    return { ...spec.params, offsets: CONVENTIONS.offsets, input, poison: POISON };
  });
}

export function sizesOf({ params }: Pick<OpSpec, 'params'>): [string, SizeParam][] {
  return Object.entries(params).filter((entry): entry is [string, SizeParam] => entry[1].kind === 'size');
}

export function sizeNames(spec: Pick<OpSpec, 'params'>): string[] {
  return sizesOf(spec).map(([name]) => name);
}

/** The sizes that matter under these params. */
export function sizesOn(spec: Pick<OpSpec, 'params'>, params: Params): [string, SizeParam][] {
  return sizesOf(spec).filter(([, size]) => isOn(size, params));
}

/** These values, and those that turn their params on. */
export function switchedOn<Given extends SomeParams>(spec: Pick<OpSpec, 'params'>, given: Given): Given {
  const switches = Object.keys(given).flatMap((name) => (spec.params[name] ? switchesOf(spec.params[name]) : []));
  if (switches.length === 0) return given;
  return { ...switchedOn(spec, Object.fromEntries(switches.map(([name, [value]]) => [name, value]))), ...given };
}

/** The values of each of the op's conventions, the default first. */
export function conventionsOf(spec: OpSpec): Record<string, readonly ParamValue[]> {
  const entries = Object.entries(paramTable(spec));
  return Object.fromEntries(
    entries.flatMap(([name, param]) => (param.kind === 'convention' ? [[name, param.values]] : [])),
  );
}

export function defaultOf(param: Param, params: Params): ParamValue {
  if ('values' in param) return param.values[0];
  return typeof param.default === 'number' ? param.default : param.default(params as Record<string, number>);
}

/** Fills in defaults, in whatever order they depend on each other. Keys that are no params are dropped. */
export function completeParams(spec: Pick<OpSpec, 'params' | 'families'>, given: SomeParams): Params {
  const table = paramTable(spec);
  const resolving = new Set<string>();
  const resolve = (name: string): ParamValue | undefined => {
    if (given[name] !== undefined || resolving.has(name)) return given[name];
    resolving.add(name);
    const value = defaultOf(table[name], lazily);
    resolving.delete(name);
    return value;
  };
  const lazily: Params = new Proxy({}, { get: (_, name) => resolve(String(name)) });
  const names = given[INPUT_TURN] ? [...Object.keys(table), INPUT_TURN] : Object.keys(table);
  return Object.fromEntries(names.map((name) => [name, resolve(name) as ParamValue]));
}

/** As `completeParams`, but a param that is switched off goes back to its default. */
function settledParams(spec: OpSpec, given: SomeParams): Params {
  const params = completeParams(spec, given);
  const isStray = (name: string): boolean => given[name] !== undefined && !isOn(spec.params[name], params);
  const stray = Object.keys(spec.params).filter(isStray);
  if (stray.length === 0) return params;
  return settledParams(spec, { ...given, ...Object.fromEntries(stray.map((name) => [name, undefined])) });
}

/** The defaults, and the defaults with each other value of one choice or convention. */
export function choiceVariants(spec: OpSpec): Params[] {
  const changes = Object.entries(spec.params).flatMap(([name, param]) =>
    'values' in param ? param.values.slice(1).map((value) => ({ [name]: value })) : [],
  );
  return [{}, ...changes].map((change) => completeParams(spec, switchedOn(spec, change)));
}

/** An op's first sizes always appear, and other params unless they are the default: a new param changes no id. */
export function caseId(spec: OpSpec, params: Params): string {
  const shown = Object.entries(paramTable(spec)).filter(
    ([name, param]) => (param.kind === 'size' && !param.added) || params[name] !== defaultOf(param, params),
  );
  const pairs = shown.map(([name]) => `${name}=${params[name]}`);
  if (params[INPUT_TURN]) pairs.push(`${INPUT_TURN}=${params[INPUT_TURN]}`);
  return pairs.length === 0 ? spec.name : `${spec.name}:${pairs.join(',')}`;
}

export function operandsOf(spec: OpSpec, params: Params): ResolvedOperand[] {
  const present = Object.entries(spec.operands).filter(([, operand]) => operand.present?.(params) ?? true);
  return present.map(([name, operand]) => {
    const axes = operand.shape(params);
    const dtype = (params[operand.type] ?? operand.type) as DType;
    const padded = params.strided === true && operand.padded === true && !isQuant(dtype);
    return { name, access: operand.access, dtype, shape: Object.values(axes), axes: Object.keys(axes), padded };
  });
}

export function valueProblem(name: string, param: Param, value: ParamValue): string | undefined {
  if ('values' in param) {
    return param.values.some((valid) => valid === value)
      ? undefined
      : `${name} must be one of ${param.values.join(', ')}`;
  }
  if (typeof value !== 'number' || !Number.isFinite(Math.fround(value))) return `${name} must be a finite f32 number`;
  if (param.kind === 'size') {
    const min = param.min ?? 1;
    return Number.isInteger(value) && value >= min ? undefined : `${name} must be a whole number, ${min} or more`;
  }
  if (param.range === 'positive' && value <= 0) return `${name} must be above 0`;
  if (param.range === 'not negative' && value < 0) return `${name} must be 0 or more`;
  return undefined;
}

function blockProblem({ name, dtype, shape, axes }: ResolvedOperand): string | undefined {
  const { elements } = BLOCKS[dtype];
  if ((shape.at(-1) ?? 1) % elements === 0) return undefined;
  return `${axes.at(-1)} must be a multiple of ${elements}, because rows of ${name} are whole ${dtype} blocks`;
}

/** Why no kernel could be called with these params. */
export function paramsProblem(spec: OpSpec, params: Params): string | undefined {
  for (const [name, param] of Object.entries(paramTable(spec))) {
    const problem = valueProblem(name, param, params[name]);
    if (problem !== undefined) return `${problem}, not ${params[name]}`;
    if (!isOn(param, params) && params[name] !== defaultOf(param, params)) {
      return `${name} matters only with ${describeSwitches(param)}: add that, or leave ${name} out`;
    }
  }
  return spec.problem?.(params) ?? operandsOf(spec, params).map(blockProblem).find(Boolean);
}

/** Why no case can be made of these params. */
export function caseProblem(spec: OpSpec, params: Params): string | undefined {
  const problem = paramsProblem(spec, params);
  if (problem !== undefined) return problem;
  const family = spec.families[String(params.input)];
  const turn = Number(params[INPUT_TURN] ?? 0);
  if (!Number.isInteger(turn) || turn < 0) return `${INPUT_TURN} must be a whole number, 0 or more`;
  if (family.suits?.(params) ?? true) return undefined;
  return `input=${params.input} (${family.about}) does not suit these params: choose another input`;
}

/** Throws a `UsageError` if the params are impossible. */
export function makeCase(spec: OpSpec, given: SomeParams): Case {
  const params = completeParams(spec, given);
  const id = caseId(spec, params);
  const problem = caseProblem(spec, params);
  if (problem !== undefined) throw new UsageError(`impossible case ${id}: ${problem}`);
  return { spec, params, id };
}

/** The nearest valid case, if the spec can mend what is wrong. */
export function repairedCase(spec: OpSpec, given: SomeParams): Case | undefined {
  const settled = settledParams(spec, given);
  const changes = spec.repair?.(settled) ?? {};
  const isMended = Object.entries(changes).some(([name, value]) => value !== given[name]);
  const params = isMended ? settledParams(spec, { ...given, ...changes }) : settled;
  return caseProblem(spec, params) === undefined ? { spec, params, id: caseId(spec, params) } : undefined;
}

export function turnOf(params: object): number {
  return Number(Reflect.get(params, INPUT_TURN) ?? 0);
}

export function hasParams({ params }: Case, wanted: SomeParams): boolean {
  return Object.entries(wanted).every(([name, value]) => params[name] === value);
}

export function elementsOf({ spec, params }: Omit<Case, 'id'>): number {
  return operandsOf(spec, params).reduce((total, { shape }) => total + elementCount(shape), 0);
}

const bytes = new WeakMap<Case, number>();

export function bytesOfCase(testCase: Case): number {
  return cached(bytes, testCase, () =>
    operandsOf(testCase.spec, testCase.params).reduce(
      (total, { dtype, shape }) => total + byteLength(dtype, elementCount(shape)),
      0,
    ),
  );
}

const works = new WeakMap<object, number>();

/** Planning asks this of one case many times, and each answer may trace a formula. */
export function workOf(testCase: Omit<Case, 'id'>): number {
  return cached(works, testCase, () => Math.max(testCase.spec.work?.(testCase.params) ?? 0, elementsOf(testCase)));
}
