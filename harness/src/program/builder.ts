import { completeParams, operandsOf, paramsProblem, type SomeParams, sizesOf } from '../case.ts';
import { type DType, elementCount } from '../dtype.ts';
import { UsageError } from '../errors.ts';
import { erased, type OpSpec, type SomeOp } from '../op-spec.ts';
import type { ForInputs, ForOutputs, ResolvedOperand } from '../operand.ts';
import type { Params, ParamsOf, ParamTable } from '../params.ts';
import {
  type Given,
  type GivenRole,
  type Graph,
  graphOf,
  type Node,
  type Spelling,
  type Stage,
  type Value,
} from './graph.ts';

/** An op's spec with its own types. */
export type TypedOp = SomeOp & { readonly params: ParamTable; readonly operands: object };

/** The name of an output. Its shape is the op's, unless one with as many elements is given. */
export type StageName =
  string | { readonly name: string; readonly shape?: readonly number[]; readonly internal?: boolean };

export interface CallOptions extends Pick<Node, 'either' | 'choice'> {
  readonly fallback?: { readonly op: SomeOp; readonly params: SomeParams };
}

type StageNames = Readonly<Record<string, StageName>>;
type Values = Readonly<Record<string, Value | undefined>>;

interface Draft {
  readonly given: Map<string, Given>;
  readonly nodes: Node[];
  readonly blocks: Node[];
  readonly stages: Map<string, Stage>;
}

/** The sizes that each run takes from its variables: those that may vary, unless the call fixes them. */
export function varyingParams(spec: Pick<OpSpec, 'params'>, given: SomeParams = {}): string[] {
  return sizesOf(spec).flatMap(([name, { varying }]) => (varying && given[name] === undefined ? name : []));
}

/** Completes the params: types follow the operands, and what varies starts at zero. */
function paramsFor(spec: OpSpec, given: SomeParams, inputs: Values): Params {
  const types = Object.entries(inputs).flatMap(([name, value]) =>
    value ? [[spec.operands[name].type, value.dtype]] : [],
  );
  const varying = varyingParams(spec, given).map((name) => [name, 0]);
  return completeParams(spec, { ...Object.fromEntries([...types, ...varying]), ...given });
}

function spell(spec: OpSpec, given: SomeParams, inputs: Values, where: string): Spelling {
  const params = paramsFor(spec, given, inputs);
  const problem = paramsProblem(spec, params);
  if (problem !== undefined) throw new UsageError(`${where} cannot be computed by ${spec.name}: ${problem}`);
  return { spec, params };
}

function fits(value: Value | undefined, operand: ResolvedOperand): boolean {
  return value?.dtype === operand.dtype && elementCount(value.shape) === elementCount(operand.shape);
}

function fitting<T extends Value>(value: T | undefined, operand: ResolvedOperand, where: string): T {
  if (value && fits(value, operand)) return value;
  const got = value ? `${value.name} is ${value.dtype} [${value.shape}]` : 'it is missing';
  throw new Error(`${where}: ${operand.name} must be ${operand.dtype} [${operand.shape}], but ${got}`);
}

function withScaleOperands(values: Values): Values {
  const scales = Object.entries(values).flatMap(([owner, value]) =>
    Object.entries(value?.scales ?? {}).map(([name, scale]) => [`${owner}_${name}`, scale]),
  );
  return { ...values, ...Object.fromEntries(scales) };
}

/** Writes a graph down, call by call. Every output gets a name, below the builder's scope. */
export class GraphBuilder {
  private readonly draft: Draft;
  private readonly prefix: string;

  /** With a `parent`, it adds to the same graph, and its names start with the parent's and `scope`. */
  constructor(parent?: GraphBuilder, scope?: string) {
    this.draft = parent?.draft ?? { given: new Map(), nodes: [], blocks: [], stages: new Map() };
    this.prefix = (parent?.prefix ?? '') + (scope === undefined ? '' : `${scope}.`);
  }

  get graph(): Graph {
    const { given, nodes, blocks } = this.draft;
    return { ...graphOf([...given.values()], nodes), blocks };
  }

  /** Inputs and weights have no scope, and may be declared again. */
  input(name: string, dtype: DType, shape: readonly number[]): Value {
    return this.declare('input', { name, storage: name, dtype, shape });
  }

  weight(name: string, dtype: DType, shape: readonly number[]): Value {
    return this.declare('weight', { name, storage: name, dtype, shape });
  }

  /** Its value before the run. The call that updates it last usually names its output the same. */
  state(name: string, dtype: DType, shape: readonly number[]): Value {
    const storage = this.prefix + name;
    return this.declare('state', { name: `${storage}.before`, storage, dtype, shape });
  }

  blank(name: string, dtype: DType, shape: readonly number[]): Value {
    const storage = this.prefix + name;
    return this.declare('blank', { name: `${storage}.blank`, storage, dtype, shape });
  }

  /** The stage of this name, if a call has made it. */
  stage(name: string): Stage | undefined {
    return this.draft.stages.get(this.prefix + name);
  }

  call<Op extends TypedOp>(
    op: Op,
    params: Partial<ParamsOf<Op['params']>>,
    inputs: ForInputs<Op['operands'], Value>,
    names: ForOutputs<Op['operands'], StageName>,
    options: CallOptions = {},
  ): ForOutputs<Op['operands'], Stage> {
    const values = withScaleOperands(inputs as Values);
    const outputs = this.append(erased(op), params as SomeParams, values, names as StageNames, options);
    return outputs as ForOutputs<Op['operands'], Stage>;
  }

  /**
   * Says that the calls from these inputs to these stages are the fused block `op`, and that no other call reads
   * one of its optional stages. It says nothing if the block cannot take such operands, as with matrices of mixed types.
   */
  offerBlock<Op extends TypedOp>(
    op: Op,
    given: Partial<ParamsOf<Op['params']>>,
    values: ForInputs<Op['operands'], Value>,
    stages: Required<ForOutputs<Op['operands'], Stage>>,
  ): void {
    const spec = erased(op);
    const [inputs, outputs] = [values as Node['inputs'], stages as Node['outputs']];
    // No block has scale operands.
    if (Object.values(inputs).some((value) => value?.scales)) return;
    const params = paramsFor(spec, { ...given, stages: true }, inputs);
    if (paramsProblem(spec, params) !== undefined) return;
    if (!operandsOf(spec, params).every((operand) => fits(inputs[operand.name] ?? outputs[operand.name], operand)))
      return;
    this.draft.blocks.push({ spec, params, inputs, outputs, varying: varyingParams(spec, given as SomeParams) });
  }

  private append(
    spec: OpSpec,
    given: SomeParams,
    values: Values,
    names: StageNames,
    { fallback, ...options }: CallOptions,
  ): Record<string, Stage> {
    const [first] = Object.values(names);
    const where = this.prefix + (typeof first === 'string' ? first : first.name);
    const { params } = spell(spec, given, values, where);
    const inputs: Record<string, Value> = {};
    const outputs: Record<string, Stage> = {};
    for (const operand of operandsOf(spec, params)) {
      const { name, access } = operand;
      if (access !== 'write') inputs[name] = fitting(values[name], operand, where);
      if (access !== 'read') outputs[name] = fitting(this.output(names[name], operand, inputs[name]), operand, where);
    }
    const other = fallback && spell(erased(fallback.op), fallback.params, values, where);
    const varying = varyingParams(spec, given);
    this.draft.nodes.push({ spec, params, inputs, outputs, varying, fallback: other, ...options });
    return outputs;
  }

  private output(naming: StageName, operand: ResolvedOperand, updated: Value | undefined): Stage {
    const { shape, internal = false, ...rest } = typeof naming === 'string' ? { name: naming } : naming;
    const name = this.prefix + rest.name;
    if (this.draft.stages.has(name)) throw new Error(`two stages are named ${name}`);
    const storage = updated?.storage ?? name;
    const stage = { name, storage, dtype: operand.dtype, shape: shape ?? updated?.shape ?? operand.shape, internal };
    this.draft.stages.set(name, stage);
    return stage;
  }

  private declare(role: GivenRole, value: Value): Value {
    const given = { ...value, role };
    this.draft.given.set(value.name, given);
    return given;
  }
}
