import { operandsOf } from '@opdiff/harness/case';
import type { DeviceInfo } from '@opdiff/harness/device';
import { cached } from '@opdiff/harness/helpers';
import { expectBlock, type FusedBlock, type Wiring } from '@opdiff/harness/program/block';
import { BlockProgram } from '@opdiff/harness/program/block-program';
import { varyingParams } from '@opdiff/harness/program/builder';
import type { Node, Stage, Value } from '@opdiff/harness/program/graph';
import type {
  Arithmetic,
  FaultOf,
  ForInputs,
  ForOutputs,
  InputsOf,
  OutputsOf,
  Params,
  ParamTable,
  ParamValues,
  SomeOperands,
  Tensor,
  Tensors,
  VariantOf,
} from '@opdiff/harness/spec';
import { elementCount, erased, OpSpec } from '@opdiff/harness/spec';
import type { Miswiring } from './miswiring.ts';
import { Net } from './net.ts';

export type BlockInputs<O> = ForInputs<O, Value>;
export type BlockStages<O> = Required<ForOutputs<O, Stage>>;

/** Diagnosis asks for the same few graphs again and again. */
const MAX_WIRINGS_KEPT = 1024;

/** Over the graph, to judge one case: for the values, for their radii, and two perturbed runs. */
const PASSES = 4;

/** An op whose spec is a graph of other ops. Its outputs are listed in order of execution, with `out` last. */
export abstract class BlockSpec<
  Table extends ParamTable = ParamTable,
  O extends SomeOperands = SomeOperands,
> extends OpSpec<Table, O> {
  readonly bound =
    "each stage is judged from the kernel's own earlier stages: by its op's bound across one op, and by perturbed " +
    'runs of the reference across several. See [blocks](blocks.md)';
  override readonly usesTrig = true;
  override readonly finalOutput = 'out';
  /** Stages say the most about a failure. */
  override readonly preferred = { stages: true };
  /** The operands that hold weights. */
  abstract readonly weights: readonly string[];
  abstract readonly programConventions: FusedBlock['programConventions'];
  abstract readonly miswirings: readonly Miswiring<ParamValues<Table>>[];
  private readonly wirings = new Map<string, Wiring>();

  /** Writes the calls down, and gives the value behind every stage and output. */
  protected abstract wire(net: Net, inputs: BlockInputs<O>, params: ParamValues<Table>): BlockStages<O>;

  wiring(params: Params): Wiring {
    if (this.wirings.size >= MAX_WIRINGS_KEPT) this.wirings.clear();
    return cached(this.wirings, JSON.stringify(params), () => this.build(params));
  }

  newBridge(): Net {
    return new Net();
  }

  override standIn(backend: DeviceInfo): BlockProgram | undefined {
    return BlockProgram.on(backend, erased(this) as FusedBlock);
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
    return expectBlock(this.wiring(params as Params), inputs as Tensors, got as Tensors, arithmetic) as OutputsOf<O>;
  }

  /** The work of attention or of a recurrence. */
  protected mixingWork?(params: ParamValues<Table>): number;

  /** Every token passes every weight. */
  override work(params: ParamValues<Table>): number {
    const weights = operandsOf(erased(this), params as Params).filter(({ name }) => this.weights.includes(name));
    const perToken = weights.reduce((total, { shape }) => total + elementCount(shape), 0);
    return PASSES * Number((params as Params).tokens) * perToken + (this.mixingWork?.(params) ?? 0);
  }

  override async honestVariants(): Promise<VariantOf<ParamValues<Table>, O>[]> {
    return (await import('./blocks.honest.ts')).blockVariants<ParamValues<Table>, O>(erased(this) as FusedBlock);
  }

  protected wiringFaults(): FaultOf<ParamValues<Table>, O>[] {
    return this.miswirings.map(({ name, stage, looksLike, rewire }) => ({
      name,
      class: 'wiring',
      looksLike: `${looksLike}, in stage ${stage}`,
      outputs: ({ inputs, params, arithmetic, got = {} }) => {
        const { graph, outputs } = this.wiring(params as Params);
        const miswired = { graph: rewire(graph, params), outputs };
        return expectBlock(miswired, inputs as Tensors, got, arithmetic) as OutputsOf<O>;
      },
    }));
  }

  private build(params: Params): Wiring {
    const net = new Net();
    const operands = operandsOf(erased(this), params);
    const given = operands.filter(({ access }) => access !== 'write');
    const inputs = given.map(({ name, access, dtype, shape }) => {
      const role = access === 'update' ? 'state' : this.weights.includes(name) ? 'weight' : 'input';
      return [name, net[role](name, dtype, shape)];
    });
    const stages = this.wire(net, Object.fromEntries(inputs), params as ParamValues<Table>) as Wiring['outputs'];
    const outputs = operands.filter(({ access }) => access !== 'read').map(({ name }) => [name, stages[name]]);
    const graph = { ...net.graph, nodes: net.graph.nodes.map((node) => this.withVarying(node)) };
    return { graph, outputs: Object.fromEntries(outputs) };
  }

  /** What varies for the block varies for its calls, so that one prepared program serves every position. */
  private withVarying(node: Node): Node {
    const varying = varyingParams(node.spec).filter((name) => varyingParams(this).includes(name));
    return { ...node, varying };
  }
}
