import type { Expected } from '../expected.ts';
import type { Expectations, Tensors } from '../fault.ts';
import type { Params } from '../params.ts';
import type { Arithmetic, Precision } from '../precision.ts';
import { type Estimate, isNarrow } from '../program/estimate.ts';
import { mapRecord, type Node, named } from '../program/graph.ts';
import { expectedOf, interpret } from '../program/interpret.ts';
import { adopted } from '../program/judge.ts';
import { arithmeticOf, centersOf, propagate, type Setting, startingEstimates } from '../program/propagate.ts';
import { type Tensor, valuesOf } from '../tensor.ts';
import type { Wiring } from './block-spec.ts';
import { spanOf } from './span.ts';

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

export function firstStage({ outputs }: Node): string {
  return Object.values(outputs)[0].name;
}

function asComputed(node: Node, { calls }: BlockArithmetic): Node {
  const call = calls?.[firstStage(node)];
  if (call === undefined) return node;
  const { precision, conventions } = call;
  return { ...node, params: { ...node.params, ...conventions }, kernel: precision && { precision } };
}

/** One kernel may go on with more digits than a 16-bit stage holds. A program's next call reads the stage itself. */
function asSupplied(stage: Node['outputs'][string], got: Tensor, setting: Setting, isProgram: boolean): Estimate {
  return adopted(stage, got, { ...setting, captured: isProgram || !isNarrow(got.dtype) });
}

function once<T>(compute: () => T): () => T {
  let result: T | undefined;
  return () => {
    result ??= compute();
    return result;
  };
}

function valuesAlone({ graph, outputs }: Wiring, feeds: ReadonlyMap<string, Tensor>): Expectations {
  const values = interpret(graph, feeds);
  return mapRecord(outputs, (stage) => {
    const value = valuesOf(named(values, stage));
    return { value, radius: new Float64Array(value.length) };
  });
}

/** The block's inputs, under the names of its graph's given values. */
export function feedsOf({ graph }: Wiring, inputs: Tensors): Map<string, Tensor> {
  return new Map(graph.given.flatMap(({ name, storage }) => (storage in inputs ? [[name, inputs[storage]]] : [])));
}

/** What each stage and output should be, given the block's inputs and the earlier stages in `got`. */
export function expectStages(wiring: Wiring, inputs: Tensors, got: Tensors, arithmetic: BlockArithmetic): Expectations {
  const feeds = feedsOf(wiring, inputs);
  if (arithmetic.valuesOnly) return valuesAlone(wiring, feeds);
  const setting = { variables: {}, precision: arithmetic, gpu: arithmetic.looseF16, ownBounds: true };
  const operandOf = new Map(Object.entries(wiring.outputs).map(([operand, { name }]) => [name, operand]));
  const estimates = startingEstimates(wiring.graph, feeds);
  const expected: Record<string, Expected> = {};

  for (const node of wiring.graph.nodes.map((call) => asComputed(call, arithmetic))) {
    const given = mapRecord(node.inputs, (value) => named(estimates, value));
    const isOneOp = Object.values(given).every(({ trust }) => trust !== 'near');
    const bounds = once(() => expectedOf(node, centersOf(given), {}, arithmeticOf(node, setting)));
    const recomputed = once(() => propagate(node, given, setting));

    for (const [key, stage] of Object.entries(node.outputs)) {
      const operand = operandOf.get(stage.name);
      const supplied = operand === undefined ? undefined : got[operand];
      if (operand !== undefined) {
        expected[operand] = isOneOp ? bounds()[key] : spanOf(recomputed()[key], supplied, inputs[operand]);
      }
      estimates.set(
        stage.name,
        supplied ? asSupplied(stage, supplied, setting, 'calls' in arithmetic) : recomputed()[key],
      );
    }
  }
  return expected;
}
