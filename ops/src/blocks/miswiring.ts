import { completeParams, operandsOf, type SomeParams } from '@opdiff/harness/case';
import { type Graph, type Node, named, stagesOf, type Value } from '@opdiff/harness/program/graph';
import { Net } from './net.ts';

type Rewire<P> = (graph: Graph, params: P) => Graph;

/** A known fault of a block: every op is right, and the graph is wrong. */
export interface Miswiring<P> {
  readonly name: string;
  /** The first of the block's stages and outputs that diverges. */
  readonly stage: string;
  readonly looksLike: string;
  readonly rewire: Rewire<P>;
}

function valuesByName(graph: Graph): (name: string) => Value {
  const values = new Map([...graph.given, ...stagesOf(graph)].map((value) => [value.name, value]));
  return (name) => named<Value>(values, { name });
}

function makes({ outputs }: Node, stage: string): boolean {
  return Object.values(outputs).some(({ name }) => name === stage);
}

/** The call that makes `stage` gets other params, or other values (by name) for some of its inputs. */
export function changed<P>(
  stage: string,
  change: { readonly params?: SomeParams; readonly inputs?: Readonly<Record<string, string>> },
): Rewire<P> {
  return (graph) => {
    const value = valuesByName(graph);
    const changeCall = (node: Node): Node => {
      const params = completeParams(node.spec, { ...node.params, ...change.params });
      const read = operandsOf(node.spec, params).filter(({ access }) => access !== 'write');
      const inputs = read.map(({ name }) => [name, value(change.inputs?.[name] ?? node.inputs[name].name)]);
      return { ...node, params, inputs: Object.fromEntries(inputs) };
    };
    return { ...graph, nodes: graph.nodes.map((node) => (makes(node, stage) ? changeCall(node) : node)) };
  };
}

/** The calls that `write` makes take the place of the one that made their last stage. */
export function instead<P>(write: (net: Net, value: (name: string) => Value, params: P) => Value): Rewire<P> {
  return (graph, params) => {
    const net = new Net();
    const { name } = write(net, valuesByName(graph), params);
    const { given, nodes } = net.graph;
    return {
      given: [...graph.given, ...given],
      nodes: graph.nodes.flatMap((node) => (makes(node, name) ? nodes : [node])),
    };
  };
}

/** The call that makes `stage` is left out, and its input is passed on. */
export function skipped<P>(stage: string, input: string): Rewire<P> {
  return instead((net, value) => net.copy(stage, value(input)));
}

export function together<P>(...rewires: readonly Rewire<P>[]): Rewire<P> {
  return (graph, params) => rewires.reduce((current, rewire) => rewire(current, params), graph);
}
