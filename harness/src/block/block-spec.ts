import { operandsOf } from '../case.ts';
import { elementCount } from '../dtype.ts';
import type { Expectations, Tensors } from '../fault.ts';
import { erased, type FaultOf, type InputsOf, OpSpec, type OutputsOf, type ParamValues } from '../op-spec.ts';
import type { ForInputs, ForOutputs, SomeOperand } from '../operand.ts';
import { convention, type Params, type ParamTable, type ParamValue } from '../params.ts';
import type { Arithmetic } from '../precision.ts';
import { GraphBuilder } from '../program/builder.ts';
import type { Movers } from '../program/fit.ts';
import type { Graph, Node, Value } from '../program/graph.ts';
import type { Tensor } from '../tensor.ts';
import { expectStages } from './expect.ts';
import type { Miswiring } from './miswiring.ts';

/** The convention that every block has. An operand that is present only under it is a stage. */
export const STAGES = convention('the kernel is also given the stages, and writes those that it has', [false, true]);

/** A block's graph for one set of params. Its given values are named as the block's inputs. */
export interface Wiring {
  readonly graph: Graph;
  /** The value behind each stage and output, by operand. */
  readonly outputs: Readonly<Record<string, Value>>;
}

/** The key, in params that no kernel ever sees, under which a known fault asks for its own wiring. */
const MISWIRED = 'miswired';

/** Diagnosis asks for the same few graphs again and again. */
const MAX_WIRINGS_KEPT = 1024;

/** An op whose spec is a graph of other ops. Its outputs are listed in order of execution, with the result last. */
export abstract class BlockSpec<
  Table extends ParamTable = ParamTable,
  O extends Readonly<Record<string, SomeOperand>> = Readonly<Record<string, SomeOperand>>,
> extends OpSpec<Table, O> {
  readonly bound =
    "each stage is judged from the kernel's own earlier stages: by its op's bound across one op, and across several " +
    'by a relative L2 error of 1e-4, or at lower precision by perturbed runs of the reference. See [blocks](blocks.md)';
  override readonly usesTrig = true;
  abstract readonly movers: Movers;
  /** The operands that hold weights. */
  abstract readonly weights: readonly string[];
  /** The conventions in which its program is tried, the usual one first. Its ops are tried in all of theirs anyway. */
  abstract readonly programConventions: Readonly<Record<string, readonly ParamValue[]>>;
  abstract readonly miswirings: readonly Miswiring<ParamValues<Table>>[];
  private readonly wirings = new Map<string, Wiring>();

  /** Writes the calls down, and gives the value behind every stage and output. */
  protected abstract wire(
    builder: GraphBuilder,
    inputs: ForInputs<O, Value>,
    params: ParamValues<Table>,
  ): Required<ForOutputs<O, Value>>;

  wiring(params: Params): Wiring {
    const key = JSON.stringify(params);
    const wiring = this.wirings.get(key) ?? this.build(params);
    if (this.wirings.size >= MAX_WIRINGS_KEPT) this.wirings.clear();
    this.wirings.set(key, wiring);
    return wiring;
  }

  reference(inputs: InputsOf<O>, params: ParamValues<Table>, arithmetic: Arithmetic): OutputsOf<O> {
    return this.nearestAnswer({} as ForOutputs<O, Tensor>, inputs, params, arithmetic);
  }

  override nearestAnswer(
    got: ForOutputs<O, Tensor>,
    inputs: InputsOf<O>,
    params: ParamValues<Table>,
    arithmetic: Arithmetic,
  ): OutputsOf<O> {
    const wiring = this.wiring(params as Params);
    const expected: Expectations = expectStages(wiring, inputs as Tensors, got as Tensors, arithmetic);
    const present = operandsOf(erased(this), params as Params).filter(({ access }) => access !== 'read');
    return Object.fromEntries(present.map(({ name }) => [name, expected[name]])) as OutputsOf<O>;
  }

  /** Every token passes every weight. */
  override work(params: ParamValues<Table>): number {
    const weights = operandsOf(erased(this), params as Params).filter(({ name }) => this.weights.includes(name));
    return Number((params as Params).tokens) * weights.reduce((total, { shape }) => total + elementCount(shape), 0);
  }

  protected wiringFaults(): FaultOf<ParamValues<Table>, O>[] {
    return this.miswirings.map(({ name, stage, looksLike }) => ({
      name,
      class: 'wiring',
      looksLike: `${looksLike}, in stage ${stage}`,
      outputs: ({ reference }) => reference({ params: { [MISWIRED]: name } as never }),
    }));
  }

  private build(params: Params): Wiring {
    const typed = params as ParamValues<Table>;
    const builder = new GraphBuilder();
    const given = operandsOf(erased(this), params).filter(({ access }) => access !== 'write');
    const inputs = given.map(({ name, access, dtype, shape }) => {
      const role = access === 'update' ? 'state' : this.weights.includes(name) ? 'weight' : 'input';
      return [name, builder[role](name, dtype, shape)];
    });
    const outputs = this.wire(builder, Object.fromEntries(inputs), typed) as Wiring['outputs'];
    const graph = { ...builder.graph, nodes: builder.graph.nodes.map((node) => this.withVarying(node)) };
    const miswiring = this.miswirings.find(({ name }) => name === params[MISWIRED]);
    return { graph: miswiring?.rewire(graph, typed) ?? graph, outputs };
  }

  /** What varies for the block varies for its calls, so that one prepared program serves every position. */
  private withVarying(node: Node): Node {
    const varies = (table: ParamTable, name: string): boolean => {
      const param = table[name];
      return param?.kind === 'size' && param.varying === true;
    };
    const varying = Object.keys(node.params).filter(
      (name) => varies(this.params, name) && varies(node.spec.params, name),
    );
    return { ...node, varying };
  }
}

export function isBlock(spec: OpSpec): spec is BlockSpec {
  return spec instanceof BlockSpec;
}

/** The block's last output. */
export function resultOf({ operands }: OpSpec): string {
  return Object.keys(operands).at(-1) as string;
}
