import { overwrittenBy } from '../conventions.ts';
import type { Device } from '../device.ts';
import type { DType } from '../dtype.ts';
import { mapRecord } from '../helpers.ts';
import type { GraphBuilder } from './builder.ts';
import {
  firstStage,
  type Given,
  type Graph,
  graphOf,
  type Node,
  operandsOfNode,
  type Stage,
  type Value,
} from './graph.ts';
import { type ChosenKernel, kernelSelector, Unsupported } from './select-kernel.ts';

/** A builder with the calls that bridge conventions. Each makes one stage of the given name. */
export interface Bridge extends GraphBuilder {
  copy(name: string, x: Value): Stage;
  cast(name: string, x: Value, dtype: DType): Stage;
}

interface Draft {
  readonly given: Given[];
  readonly nodes: Node[];
}

/** The calls, with `block` in place of those between its inputs and its outputs. What another call reads is kept. */
export function fused(nodes: readonly Node[], block: Node): Node[] {
  const namesOf = (values: Node['inputs']): string[] => Object.values(values).map(({ name }) => name);
  const [inputs, outputs] = [namesOf(block.inputs), namesOf(block.outputs)];
  const [readInside, readOutside] = [new Set<string>(), new Set(inputs)];
  const inside: Node[] = [];
  for (const node of nodes.toReversed()) {
    const isInside = namesOf(node.outputs).some(
      (name) => outputs.includes(name) || (readInside.has(name) && !readOutside.has(name)),
    );
    if (isInside) inside.push(node);
    for (const name of namesOf(node.inputs)) (isInside ? readInside : readOutside).add(name);
  }
  return nodes.flatMap((node) => (node === inside[0] ? [block] : inside.includes(node) ? [] : [node]));
}

/** A block's call asks for its stages first if they are captured, and else does without them if it can. */
export function askingForStages(block: Node, stages: boolean): Node {
  const { spec, params } = block;
  return { ...block, params: { ...params, stages }, fallback: { spec, params: { ...params, stages: !stages } } };
}

/**
 * Rewrites graphs for one device: every call names a kernel that takes it, with a cast around a kernel for another
 * float type, and a copy before one that only works in place. A fused block replaces its calls where the
 * device has a kernel for it. Stages keep their names.
 */
export class Fitter {
  private readonly select: (node: Node) => Promise<ChosenKernel>;
  private readonly newBridge: () => Bridge;

  constructor(device: Device, newBridge: () => Bridge) {
    this.select = kernelSelector(device);
    this.newBridge = newBridge;
  }

  /** Rejects with `Unsupported` if some call has no kernel. */
  async fit<G extends Graph>(graph: G, { capture = false } = {}): Promise<G> {
    let { nodes } = graph;
    for (const block of graph.blocks ?? []) {
      const call = askingForStages(block, capture);
      if (await this.canRun(call)) nodes = fused(nodes, call);
    }
    const draft: Draft = { given: [...graph.given], nodes: [] };
    for (const node of nodes) await this.add(draft, node);
    return { ...graph, ...graphOf(draft.given, draft.nodes), blocks: [] };
  }

  private async canRun(node: Node): Promise<boolean> {
    try {
      await this.add({ given: [], nodes: [] }, node);
      return true;
    } catch (error) {
      if (error instanceof Unsupported) return false;
      throw error;
    }
  }

  private async add(draft: Draft, node: Node): Promise<void> {
    const selection = await this.select(node);
    const inputs = await this.bridgedInputs(draft, node, selection);
    const outputs: Record<string, Stage> = {};
    for (const { name, dtype } of operandsOfNode(selection).filter(({ access }) => access !== 'read')) {
      const stage = node.outputs[name];
      // No later call reads an optional stage, so it is not cast back.
      const isCast = dtype !== stage.dtype && !node.spec.operands[name].optional;
      const own = isCast ? { ...stage, name: `${stage.name}.${dtype}`, internal: true } : stage;
      const overwritten = inputs[overwrittenBy(selection.spec, selection.params, name) ?? name];
      outputs[name] = { ...own, dtype, storage: overwritten?.storage ?? own.name };
    }
    draft.nodes.push({ ...node, ...selection, inputs, outputs });
    for (const [operand, made] of Object.entries(outputs)) {
      const stage = node.outputs[operand];
      if (made.name !== stage.name) await this.move(draft, (net) => net.cast(stage.name, made, stage.dtype), stage);
    }
  }

  private async bridgedInputs(draft: Draft, node: Node, selection: ChosenKernel): Promise<Record<string, Value>> {
    const inputs = { ...node.inputs };
    for (const { name, dtype } of operandsOfNode(selection).filter(({ access }) => access !== 'write')) {
      if (inputs[name].dtype === dtype) continue;
      const label = `${firstStage(node)}.${name}_${dtype}`;
      const blank = draft.given.find((given) => given.role === 'blank' && given.name === inputs[name].name);
      if (blank) {
        inputs[name] = { ...blank, name: label, storage: label, dtype };
        draft.given.push({ ...inputs[name], role: 'blank' });
      } else {
        inputs[name] = await this.move(draft, (net) => net.cast(label, inputs[name], dtype));
      }
    }
    for (const [output, target] of Object.entries(node.outputs)) {
      const input = overwrittenBy(selection.spec, selection.params, output);
      if (input === undefined) continue;
      // The copy takes the place of the output, where later calls look for it.
      const x = inputs[input];
      const storage = x.dtype === target.dtype ? target.storage : `${target.name}.in_place`;
      const copy = { name: `${target.name}.copy`, storage, dtype: x.dtype, shape: x.shape, internal: true };
      inputs[input] = await this.move(draft, (net) => net.copy(copy.name, x), copy);
    }
    return inputs;
  }

  /** Adds the one call that `write` makes. Its output becomes `target`, if there is one. */
  private async move(draft: Draft, write: (net: Bridge) => Stage, target?: Stage): Promise<Stage> {
    const builder = this.newBridge();
    const made = write(builder);
    const stage = target ?? { ...made, internal: true };
    const relocated = <T extends Value>(value: T): T =>
      value.storage === made.storage ? { ...value, storage: stage.storage } : value;
    const { given, nodes } = builder.graph;
    const [node] = nodes;
    const inputs = mapRecord(node.inputs, relocated);
    draft.given.push(...given.map(relocated));
    await this.add(draft, { ...node, inputs, outputs: { [Object.keys(node.outputs)[0]]: stage } });
    return stage;
  }
}
