import type { Device } from '../device.ts';
import type { DType } from '../dtype.ts';
import { GraphBuilder } from './builder.ts';
import { type Given, type Graph, type Node, operandsOfNode, type Stage, type Value } from './graph.ts';
import { KernelSelector, type Selection } from './select-kernel.ts';

/** The calls that bridge conventions. Each makes one stage of the given name. */
export interface Movers {
  copy(builder: GraphBuilder, name: string, x: Value): Stage;
  cast(builder: GraphBuilder, name: string, x: Value, dtype: DType): Stage;
}

interface Draft {
  readonly given: Given[];
  readonly nodes: Node[];
}

/**
 * Rewrites graphs for one device: every call names a kernel that takes it, with a cast around a kernel for another
 * float type, and a copy before one that only works in place. Stages keep their names.
 */
export class Fitter {
  private readonly selector: KernelSelector;
  private readonly movers: Movers;

  constructor(device: Device, movers: Movers) {
    this.selector = new KernelSelector(device);
    this.movers = movers;
  }

  /** Rejects with `Unsupported` if some call has no kernel. */
  async fit(graph: Graph): Promise<Graph> {
    const draft: Draft = { given: [...graph.given], nodes: [] };
    for (const node of graph.nodes) await this.add(draft, node);
    return draft;
  }

  private async add(draft: Draft, node: Node): Promise<void> {
    const selection = await this.selector.select(node);
    const inputs = await this.bridgedInputs(draft, node, selection);
    const outputs: Record<string, Stage> = {};
    for (const { name, dtype } of operandsOfNode(selection).filter(({ access }) => access !== 'read')) {
      const stage = node.outputs[name];
      const own = dtype === stage.dtype ? stage : { ...stage, name: `${stage.name}.${dtype}`, dtype, internal: true };
      const overwritten = selection.params.in_place === true ? inputs.x : inputs[name];
      outputs[name] = { ...own, storage: overwritten?.storage ?? own.name };
    }
    draft.nodes.push({ ...node, ...selection, inputs, outputs });
    for (const [operand, stage] of Object.entries(node.outputs)) {
      if (outputs[operand].name === stage.name) continue;
      await this.move(draft, (builder) => this.movers.cast(builder, stage.name, outputs[operand], stage.dtype), stage);
    }
  }

  private async bridgedInputs(draft: Draft, node: Node, selection: Selection): Promise<Record<string, Value>> {
    const [stage] = Object.values(node.outputs);
    const inputs = { ...node.inputs };
    for (const { name, dtype } of operandsOfNode(selection).filter(({ access }) => access !== 'write')) {
      if (inputs[name].dtype === dtype) continue;
      const label = `${stage.name}.${name}_${dtype}`;
      const blank = draft.given.find((given) => given.role === 'blank' && given.name === inputs[name].name);
      if (blank) {
        inputs[name] = { ...blank, name: label, storage: label, dtype };
        draft.given.push({ ...inputs[name], role: 'blank' });
      } else {
        inputs[name] = await this.move(draft, (builder) => this.movers.cast(builder, label, inputs[name], dtype));
      }
    }
    if (selection.params.in_place === true) {
      // The copy takes the place of y, where later calls look for it.
      const storage = inputs.x.dtype === stage.dtype ? stage.storage : `${stage.name}.in_place`;
      const copy = { ...inputs.x, name: `${stage.name}.copy`, storage, internal: true };
      inputs.x = await this.move(draft, (builder) => this.movers.copy(builder, copy.name, inputs.x), copy);
    }
    return inputs;
  }

  /** Adds the one call that `write` makes. Its output becomes `target`, if there is one. */
  private async move(draft: Draft, write: (builder: GraphBuilder) => Stage, target?: Stage): Promise<Stage> {
    const builder = new GraphBuilder();
    const made = write(builder);
    const stage = target ?? { ...made, internal: true };
    const relocated = <T extends Value>(value: T): T =>
      value.storage === made.storage ? { ...value, storage: stage.storage } : value;
    const { given, nodes } = builder.graph;
    const [node] = nodes;
    const inputs = Object.fromEntries(Object.entries(node.inputs).map(([name, value]) => [name, relocated(value)]));
    draft.given.push(...given.map(relocated));
    await this.add(draft, { ...node, inputs, outputs: { [Object.keys(node.outputs)[0]]: stage } });
    return stage;
  }
}
