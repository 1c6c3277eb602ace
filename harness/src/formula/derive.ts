/** Makes a whole `OpSpec` of a formula. Each part is worked out when it is first read, as most runs need few ops. */
import { choiceVariants, completeParams, INPUT_TURN, sizesOf, valueProblem } from '../case.ts';
import { CONVENTIONS } from '../conventions.ts';
import { elementCount, type HostType, roundUp } from '../dtype.ts';
import { UsageError } from '../errors.ts';
import type { ExpectedOutputs, Tensors } from '../fault.ts';
import { once } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';
import type { SomeOperand } from '../operand.ts';
import { isOn, type Params, type ParamTable } from '../params.ts';
import { scaleOperandsOf, withScales } from '../quant/scale-operands.ts';
import { derivedCases, isUnrolled } from './cases.ts';
import { describeFormula } from './describe.ts';
import type { FormulaCall } from './evaluate.ts';
import { expectationsOf } from './expect.ts';
import { derivedFamilies } from './families.ts';
import { probeCases } from './probe-cases.ts';
import { probeFamilies } from './probes.ts';
import { UnevenSplit } from './shapes.ts';
import { type Formula, lastOf, stepsOf } from './step.ts';
import { byAxis, type Compute, type DeclaredInput, declareInput, tensorsOf, trace } from './trace.ts';
import type { Input } from './types.ts';

export const DERIVED_PARTS = ['families', 'cases', 'probes', 'faults', 'variants'] as const;
export type DerivedPart = (typeof DERIVED_PARTS)[number];

type Fault = OpSpec['faults'][number];

/** A `FormulaSpec`, without its own types. */
export interface GivenSpec extends Omit<OpSpec, 'faults'> {
  readonly inputs: Readonly<Record<string, Input<Params>>>;
  readonly outputTypes: Readonly<Record<string, string>>;
  readonly outputShapes?: Readonly<Record<string, Input<Params>>>;
  readonly derives: readonly DerivedPart[];
  readonly faults: readonly (Fault & { readonly compute?: Compute })[];
  readonly compute: Compute;
  /** So many terms of a product count as the work of one element. Default: 1. */
  readonly termsAsOne?: number;
  /** Sees each reference, and may throw. */
  crossCheck?(call: FormulaCall, params: Params, expected: ExpectedOutputs): void;
}

export interface DerivedSpec extends OpSpec, Pick<GivenSpec, 'derives'> {
  formulaAt(params: Params): Formula;
  callOn(inputs: Tensors, params: Params): FormulaCall;
}

export function isDerived(spec: OpSpec): spec is DerivedSpec {
  return 'formulaAt' in spec;
}

/** Steps whose radius depends on `Arithmetic.looseTrig`. */
const BY_TRIG = ['sin', 'cos', 'tanh', 'sigmoid', 'silu', 'geluTanh'];

const MAX_FORMULAS_KEPT = 256;
/** Params that choose a case's bytes, and that no formula depends on. */
const ONLY_FOR_INPUTS = ['input', 'poison', 'offsets', INPUT_TURN];

class Tracer {
  readonly inputs: readonly DeclaredInput[];
  readonly given: GivenSpec;
  private readonly formulas = new Map<string, Formula>();

  constructor(given: GivenSpec) {
    this.given = given;
    this.inputs = Object.entries(given.inputs).map(([name, input]) =>
      declareInput(name, input, 'act_type' in given.params),
    );
  }

  /** Traces the spec's own formula, or a fault's. */
  trace(params: Params, actual?: Tensors, compute?: Compute): Formula | undefined {
    const { given } = this;
    const own: Compute = (...args) => given.compute(...args) ?? {};
    return trace(given.name, compute ?? own, tensorsOf(this.inputs, params, actual), params);
  }

  /** Planning asks about a case several times, and a model makes the same call in every layer. */
  at(params: Params, actual?: Tensors): Formula {
    let key = '';
    for (const name in params) if (!ONLY_FOR_INPUTS.includes(name)) key += `${name}=${params[name]},`;
    if (actual) for (const { name } of this.inputs) key += `${actual[name]?.shape};`;
    const formula = this.formulas.get(key) ?? (this.trace(params, actual) as Formula);
    if (this.formulas.size >= MAX_FORMULAS_KEPT) this.formulas.clear();
    this.formulas.set(key, formula);
    return formula;
  }

  unevenSplit(params: Params): UnevenSplit | undefined {
    const { given } = this;
    // A formula is never traced with a fraction of a row, or too few.
    if (given.outputShapes || sizesOf(given).some(([name, size]) => valueProblem(name, size, params[name])))
      return undefined;
    try {
      this.at(params);
      return undefined;
    } catch (error) {
      if (error instanceof UsageError && error.cause instanceof UnevenSplit) return error.cause;
      throw error;
    }
  }

  /** One size, rounded up so that the formula splits it evenly. */
  evened(params: Params): Params {
    const split = this.unevenSplit(params);
    if (split === undefined) return {};
    const sizes = Object.keys(this.given.params).filter((name) => this.given.params[name].kind === 'size');
    const multiples = [split.multiple, 2, 3, 4, ...sizes.map((name) => Number(params[name])), 8, 16, 32, 64, 128, 256];
    const changes = multiples.flatMap((multiple) =>
      sizes.map((name) => ({ [name]: roundUp(Number(params[name]), multiple) })),
    );
    return changes.find((change) => this.unevenSplit({ ...params, ...change }) === undefined) ?? {};
  }

  typeOf(output: string): string {
    return this.inputs.find(({ name }) => name === output)?.type ?? this.given.outputTypes[output] ?? 'act_type';
  }

  callOf(formula: Formula, inputs: Tensors, params: Params): FormulaCall {
    const types = Object.keys(formula).map((name) => [name, params[this.typeOf(name)] ?? this.typeOf(name)]);
    return { formula, inputs: withScales(inputs), outputTypes: Object.fromEntries(types) as Record<string, HostType> };
  }
}

/** With the free conventions, and defaults that the formula can split. */
function paramsOf(given: GivenSpec, tracer: Tracer): ParamTable {
  if ('act_type' in given.params) return given.params;
  const params: ParamTable = { ...given.params, act_type: CONVENTIONS.act_type, strided: CONVENTIONS.strided };
  const defaults = completeParams({ params, families: derivedFamilies(tracer.inputs, {}) }, {});
  const evened = Object.entries(tracer.evened(defaults)).map(([name, size]) => [
    name,
    { ...params[name], default: size },
  ]);
  return { ...params, ...Object.fromEntries(evened) };
}

function operandTable(tracer: Tracer, variants: readonly Params[]): Record<string, SomeOperand> {
  const formulas = variants.map((params) => tracer.at(params));
  const outputs = new Set(formulas.flatMap(Object.keys));
  const read = tracer.inputs.map((input): [string, SomeOperand] => {
    const { name, type, shape, when, padded = Object.keys(shape(variants[0])).length > 1 } = input;
    const present = when === undefined ? undefined : (params: Params): boolean => isOn(input, params);
    return [name, { access: outputs.delete(name) ? 'update' : 'read', type, shape, present, padded }];
  });
  const written = [...outputs].map((name): [string, SomeOperand] => {
    const steps = formulas.flatMap((formula) => formula[name] ?? []);
    const given = tracer.given.outputShapes?.[name];
    const stated = given && declareInput(name, given, false);
    const shape = (params: Params): Record<string, number> => {
      if (stated) return stated.shape(params);
      const step = tracer.at(params)[name];
      return byAxis(step.shape, step.axes);
    };
    const isThere = (params: Params): boolean => (stated ? isOn(stated, params) : name in tracer.at(params));
    const present = steps.length === formulas.length ? undefined : isThere;
    return [name, { access: 'write', type: tracer.typeOf(name), shape, present, padded: steps[0].shape.length > 1 }];
  });
  const inputs = Object.fromEntries(read);
  return { ...inputs, ...scaleOperandsOf(inputs, tracer.given.params), ...Object.fromEntries(written) };
}

function workOfFormula(formula: Formula, termsAsOne = 1): number {
  const works = stepsOf(formula).map((step) => {
    if (step.kind === 'view' || step.kind === 'indexSelect') return 0;
    return elementCount(step.shape) * (step.kind === 'matmul' ? Math.ceil(lastOf(step.args[0]) / termsAsOne) : 1);
  });
  return works.reduce((most, work) => Math.max(most, work));
}

function withOutputs(fault: GivenSpec['faults'][number], tracer: Tracer): Fault {
  const { compute } = fault;
  if (compute === undefined) return fault;
  const outputs: Fault['outputs'] = ({ inputs, params, arithmetic, reference }) => {
    const formula = tracer.trace(params, inputs, compute);
    if (formula === undefined) return undefined;
    const faulty = expectationsOf(tracer.callOf(formula, inputs, params), arithmetic, true);
    // The outputs that it leaves out are right.
    return Object.keys(tracer.at(params)).every((name) => name in faulty) ? faulty : { ...reference(), ...faulty };
  };
  return { ...fault, outputs };
}

export function derive(given: GivenSpec): DerivedSpec {
  const tracer = new Tracer(given);
  const params = once(() => paramsOf(given, tracer));
  const variants = once(() => choiceVariants(spec));
  const steps = once(() => variants().flatMap((variant) => stepsOf(tracer.at(variant))));
  const derives = (part: DerivedPart): boolean => given.derives.includes(part);
  const lazily = {
    params,
    operands: once(() => operandTable(tracer, variants())),
    families: once(() => {
      const families = derives('families') ? derivedFamilies(tracer.inputs, given.families) : given.families;
      if (!derives('probes')) return families;
      const defaults = completeParams({ params: params(), families }, {});
      const probes = probeFamilies(tracer.inputs, Object.values(families)[0], (at) => tracer.at(at), defaults);
      return { ...families, ...probes, ...given.families };
    }),
    cases: once(() => [
      ...(derives('cases') ? derivedCases(spec) : []),
      ...given.cases,
      ...(derives('probes') ? probeCases(spec) : []),
    ]),
    crossesLimits: once(() => given.crossesLimits ?? (given.outputShapes !== undefined || !isUnrolled(spec))),
    faults: once(() => given.faults.map((fault) => withOutputs(fault, tracer))),
    formula: once(() => given.formula || describeFormula(spec, (at) => tracer.at(at))),
    usesTrig: once(() => steps().some(({ kind }) => BY_TRIG.includes(kind))),
  };
  const methods: Partial<DerivedSpec> = {
    completed: () => spec,
    formulaAt: (at) => tracer.at(at),
    callOn: (inputs, at) => tracer.callOf(tracer.at(at, inputs), inputs, at),
    reference(inputs, at, arithmetic) {
      const call = spec.callOn(inputs, at);
      const expected = expectationsOf(call, arithmetic);
      if (!arithmetic.valuesOnly) given.crossCheck?.(call, at, expected);
      return expected;
    },
    problem: (at) => given.problem?.(at) ?? tracer.unevenSplit(at)?.message,
    repair: (at) => (given.repair ? given.repair(at) : given.problem?.(at) ? {} : tracer.evened(at)),
    work: (at) => given.work?.(at) ?? workOfFormula(tracer.at(at), given.termsAsOne),
  };
  const getters = Object.entries(lazily).map(([name, get]) => [name, { get }]);
  const spec: DerivedSpec = Object.create(given, {
    ...Object.fromEntries(getters),
    ...Object.getOwnPropertyDescriptors(methods),
  });
  return spec;
}
