import { operandsOf } from '../case.ts';
import type { Accepts, Variables } from '../device.ts';
import type { DType } from '../dtype.ts';
import type { Tensors } from '../fault.ts';
import { cached } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';
import type { ResolvedOperand } from '../operand.ts';
import type { Params } from '../params.ts';
import type { Precision } from '../precision.ts';
import type { Tensor } from '../tensor.ts';

/** A tensor of a graph. It never changes: an op that updates it makes a new value in the same storage. */
export interface Value {
  readonly name: string;
  /** The name of the memory that holds it. */
  readonly storage: string;
  readonly dtype: DType;
  readonly shape: readonly number[];
  /** Of a scaled format: its scale tensors by name. A call that takes it as `w` gets them as `w_scale` and so on. */
  readonly scales?: Readonly<Record<string, Value>>;
}

/** `state` lasts from one run to the next. A `blank` holds anything, for an op that updates every element of it. */
export type GivenRole = 'input' | 'weight' | 'state' | 'blank';

/** A value that no call of the graph computes. */
export interface Given extends Value {
  readonly role: GivenRole;
}

/** A value that a call computes. */
export interface Stage extends Value {
  /** Its layout is this graph's own affair, so no other engine can be expected to have it. */
  readonly internal: boolean;
}

/** What a backend or another engine gave for a stage, if it gave anything. */
export type Observed = (stage: Stage) => Tensor | undefined;

/** Marks a call that picks indices by score: each row of `output` is a set, and near-ties have several right answers. */
export interface Choice {
  readonly output: string;
  /** The least and the greatest index that it can give. */
  readonly range: readonly [number, number];
  /** The call's other outputs, had it picked `chosen`. */
  follow?(chosen: Tensor, inputs: Tensors, params: Params): Tensors;
}

/** An op with all of its params. */
export interface Spelling {
  readonly spec: OpSpec;
  readonly params: Params;
}

/** One op call. Values are read in the shape that the op gives each operand. */
export interface Node extends Spelling {
  readonly inputs: Readonly<Record<string, Value>>;
  readonly outputs: Readonly<Record<string, Stage>>;
  /** Params that each run takes from its variables. */
  readonly varying: readonly string[];
  /** Values of conventions that give the same result here, best first. */
  readonly either?: Accepts;
  /** Another op with the same operands and the same result, for a device without this one. */
  readonly fallback?: Spelling;
  readonly choice?: Choice;
  /** Set once the graph is fitted to a device. */
  readonly kernel?: { readonly name?: string; readonly precision: Precision };
}

/** Op calls over named values, in order of execution. */
export interface Graph {
  readonly given: readonly Given[];
  readonly nodes: readonly Node[];
  /** Calls of fused blocks, each of which can replace the calls between its inputs and its outputs. */
  readonly blocks?: readonly Node[];
}

/** Its weights are those that its calls read, since a fused block may take a matrix whole that they take in parts. */
export function graphOf(given: readonly Given[], nodes: readonly Node[]): Graph {
  const read = nodes.flatMap(({ inputs }) => Object.values(inputs));
  const weights = read.filter((value): value is Given => 'role' in value && value.role === 'weight');
  const all = [...given.filter(({ role }) => role !== 'weight'), ...weights];
  return { given: [...new Map(all.map((value) => [value.name, value])).values()], nodes };
}

/** The name by which a call is known. */
export function firstStage({ outputs }: Node): string {
  return Object.values(outputs)[0].name;
}

export function reshaped(value: Value, shape: readonly number[]): Value {
  return { ...value, shape };
}

export function givenAs({ given }: Graph, role: GivenRole): Given[] {
  return given.filter((value) => value.role === role);
}

export function stagesOf({ nodes }: Graph): Stage[] {
  return nodes.flatMap((node) => Object.values(node.outputs));
}

/** What each storage holds after a run: the stages that can be read without changing what is run. */
export function lastingStages(graph: Graph): Map<string, Stage> {
  return new Map(stagesOf(graph).map((stage) => [stage.storage, stage]));
}

/** The state that a run leaves, under the names by which the next run takes it. */
export function carriedState<T>(graph: Graph, values: ReadonlyMap<string, T>): Map<string, T> {
  const lasting = lastingStages(graph);
  return new Map(
    givenAs(graph, 'state').map((state) => [state.name, named(values, lasting.get(state.storage) ?? state)]),
  );
}

export function named<T>(values: ReadonlyMap<string, T>, { name }: Pick<Value, 'name'>): T {
  const found = values.get(name);
  if (found === undefined) throw new Error(`the graph needs a value for ${name}`);
  return found;
}

export function paramsOfRun({ params, varying }: Node, variables: Variables): Params {
  return { ...params, ...Object.fromEntries(varying.map((name) => [name, variables[name] ?? params[name]])) };
}

const resolvedOperands = new WeakMap<Spelling, ResolvedOperand[]>();

export function operandsOfNode(node: Spelling): readonly ResolvedOperand[] {
  return cached(resolvedOperands, node, () => operandsOf(node.spec, node.params));
}

/** What was observed of a call's choice, unless it holds indices that no later call could follow. */
export function possibleChoice({ choice, outputs }: Node, observed: Observed): Tensor | undefined {
  const chosen = choice && observed(outputs[choice.output]);
  return choice && chosen?.data.every((index) => index >= choice.range[0] && index <= choice.range[1])
    ? chosen
    : undefined;
}
