/** A fused block: an op whose spec is a graph of other ops. */
import { judgesGain } from '../bounds/gain.ts';
import type { Accepts } from '../device.ts';
import type { Expected } from '../expected.ts';
import type { ExpectedOutputs, Tensors } from '../fault.ts';
import { mapRecord } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';
import type { Params } from '../params.ts';
import type { Arithmetic, Precision } from '../precision.ts';
import { type Tensor, valuesOf } from '../tensor.ts';
import { checkStages } from './expect.ts';
import type { Bridge } from './fit.ts';
import { firstStage, type Graph, type Node, named, type Observed, type Value } from './graph.ts';
import { interpret } from './interpret.ts';
import { startingEstimates } from './propagate.ts';
import type { Setting } from './setting.ts';

/** A block's graph for one set of params. Its given values are named as the block's inputs. */
export interface Wiring {
  readonly graph: Graph;
  /** The value behind each stage and output, by operand. */
  readonly outputs: Readonly<Record<string, Value>>;
}

export interface FusedBlock extends OpSpec {
  /** The conventions in which its program is tried, the usual one first. Its ops are tried in all of theirs anyway. */
  readonly programConventions: Accepts;
  wiring(params: Params): Wiring;
  newBridge(): Bridge;
}

/** How a backend computes one call of a block's program. */
export interface CallArithmetic {
  readonly precision?: Precision;
  /** Conventions that it takes in place of the call's own, for the same result. */
  readonly conventions: Params;
}

/** Where a block runs as its program, each call has its own kernel. They are listed under their first stage. */
export interface BlockArithmetic extends Arithmetic {
  readonly calls?: Readonly<Record<string, CallArithmetic | undefined>>;
}

function asComputed(node: Node, { calls }: BlockArithmetic): Node {
  const call = calls?.[firstStage(node)];
  if (call === undefined) return node;
  const { precision, conventions } = call;
  return { ...node, params: { ...node.params, ...conventions }, kernel: precision && { precision } };
}

/** The block's inputs, under the names of its graph's given values. */
export function feedsOf({ graph }: Wiring, inputs: Tensors): Map<string, Tensor> {
  return new Map(graph.given.flatMap(({ name, storage }) => (storage in inputs ? [[name, inputs[storage]]] : [])));
}

/** What each of the wiring's outputs should be, given the block's inputs and the earlier stages in `got`. */
export function expectBlock(
  wiring: Wiring,
  inputs: Tensors,
  got: Tensors,
  arithmetic: BlockArithmetic,
): ExpectedOutputs {
  const feeds = feedsOf(wiring, inputs);
  if (arithmetic.valuesOnly) {
    const values = interpret(wiring.graph, feeds);
    return mapRecord(wiring.outputs, (stage) => {
      const value = valuesOf(named(values, stage));
      return { value, radius: new Float64Array(value.length) };
    });
  }
  const source = 'calls' in arithmetic ? 'program' : 'kernel';
  const setting: Setting = {
    variables: {},
    source,
    precision: arithmetic,
    gpu: arithmetic.looseF16,
    ownBounds: true,
    judgesGain: source === 'kernel' && judgesGain(arithmetic),
  };
  const graph = { ...wiring.graph, nodes: wiring.graph.nodes.map((node) => asComputed(node, arithmetic)) };
  const operandOf = new Map(Object.entries(wiring.outputs).map(([operand, { name }]) => [name, operand]));
  const observed: Observed = ({ name }) => got[operandOf.get(name) ?? ''];
  const expected: Record<string, Expected> = {};
  for (const check of checkStages(graph, startingEstimates(graph, feeds), observed, setting)) {
    const operand = operandOf.get(check.stage.name);
    if (operand !== undefined) expected[operand] = check.expected();
  }
  return expected;
}
