import type { Variables } from '../device.ts';
import { elementCount, rowLength } from '../dtype.ts';
import type { ExpectedOutputs, Tensors } from '../fault.ts';
import { mapRecord } from '../helpers.ts';
import { type Arithmetic, VALUES_ONLY } from '../precision.ts';
import { type Tensor, valuesOf, zeroTensor } from '../tensor.ts';
import { type Graph, type Node, named, operandsOfNode, paramsOfRun, type Value } from './graph.ts';

/** One call in float64. */
export interface Evaluated {
  readonly expected: ExpectedOutputs;
  readonly outputs: Tensors;
}

/** The same tensors, in the shapes that the op gives its operands. */
export function asOperands(node: Node, tensors: Tensors): Tensors {
  const present = operandsOfNode(node).filter(({ name }) => name in tensors);
  return Object.fromEntries(present.map(({ name, shape }) => [name, { ...tensors[name], shape }]));
}

/** What the op's reference says of one call. */
export function expectedOf(node: Node, inputs: Tensors, variables: Variables, arithmetic: Arithmetic): ExpectedOutputs {
  return node.spec.reference(asOperands(node, inputs), paramsOfRun(node, variables), arithmetic);
}

/** Floats stay in float64. */
function tensorOfStage({ dtype, shape }: Value, values: Float64Array): Tensor {
  return dtype === 'i32' ? { dtype, shape, data: Int32Array.from(values) } : { dtype: 'f64', shape, data: values };
}

/** Each row in ascending order: the one spelling of a choice. */
export function sortedRows(chosen: Tensor): Tensor {
  const data = Int32Array.from(valuesOf(chosen));
  const length = rowLength(chosen.shape);
  for (let start = 0; start < data.length; start += length) data.subarray(start, start + length).sort();
  return { dtype: 'i32', shape: chosen.shape, data };
}

/** The outputs of a choosing call, had it picked `chosen`. */
export function followChoice(node: Node, chosen: Tensor, inputs: Tensors): Tensors {
  const others = node.choice?.follow?.(chosen, asOperands(node, inputs), node.params);
  return mapRecord(node.outputs, ({ shape }, operand) => ({ ...(others?.[operand] ?? chosen), shape }));
}

/** The reference's answer as the call's stages. */
export function outputsOf(node: Node, expected: ExpectedOutputs, inputs: Tensors): Tensors {
  const outputs = mapRecord(node.outputs, (stage, operand) => tensorOfStage(stage, expected[operand].value));
  return node.choice ? followChoice(node, sortedRows(outputs[node.choice.output]), inputs) : outputs;
}

export function evaluate(node: Node, inputs: Tensors, variables: Variables): Tensors {
  return outputsOf(node, expectedOf(node, inputs, variables, VALUES_ONLY), inputs);
}

/** Zeros for the blanks, and for state that has had no run yet. */
export function startingValues({ given }: Graph): Map<string, Tensor> {
  const empty = given.filter(({ role }) => role === 'state' || role === 'blank');
  return new Map(empty.map(({ name, dtype, shape }) => [name, zeroTensor(dtype, shape)]));
}

/**
 * Runs the graph in float64, and gives every value by name. `feeds` has the inputs, the weights and any state.
 * `compute` takes the reference's place for each call.
 */
export function interpret(
  graph: Graph,
  feeds: ReadonlyMap<string, Tensor>,
  variables: Variables = {},
  compute = evaluate,
): Map<string, Tensor> {
  const values = new Map([...startingValues(graph), ...feeds]);
  for (const { name, shape } of graph.given) {
    if (elementCount(named(values, { name }).shape) !== elementCount(shape))
      throw new Error(`${name} must be [${shape}]`);
  }
  for (const node of graph.nodes) {
    const inputs = mapRecord(node.inputs, (value) => named(values, value));
    const outputs = compute(node, inputs, variables);
    for (const [operand, { name }] of Object.entries(node.outputs)) values.set(name, outputs[operand]);
  }
  return values;
}
