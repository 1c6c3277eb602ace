import { cached } from '@opdiff/harness/helpers';
import type { Estimate } from '@opdiff/harness/program/estimate';
import { type Graph, givenAs, type Node, named, type Value } from '@opdiff/harness/program/graph';
import { bytesOf, type Tensor, zeroTensor } from '@opdiff/harness/tensor';
import { OPS } from '@opdiff/ops/index';
import type { ModelGraph } from './model.ts';
import type { Weight } from './weights/weights.ts';

/** A weight with a matrix for each expert. Those that nothing has chosen are zeros, whose pages take no memory. */
export interface Stack {
  readonly value: Value;
  /** The stage that chooses among them. */
  readonly chooser: string;
  readonly tensor: Tensor;
  readonly members: readonly Weight[];
  readonly reads: Map<number, Promise<void>>;
}

function chooserOf({ spec, inputs }: Node): string | undefined {
  return spec.name === OPS.expert_matmul.name ? inputs.ids.name : undefined;
}

/** The stage that chooses for every call that reads this weight, if there is one. */
function chooserFor(graphs: readonly Graph[], { name }: Value): string | undefined {
  const reads = ({ inputs }: Node): boolean => Object.values(inputs).some((input) => input.name === name);
  const choosers = new Set(graphs.flatMap(({ nodes }) => nodes.filter(reads).map(chooserOf)));
  return choosers.size === 1 ? [...choosers][0] : undefined;
}

/** The graph, cut after each call that chooses experts: they are read before the next stretch runs. */
export function stretchesOf({ given, nodes }: Graph): Graph[] {
  const choosers = new Set(nodes.map(chooserOf));
  const stretches: Node[][] = [[]];
  for (const node of nodes) {
    stretches[stretches.length - 1].push(node);
    if (Object.values(node.outputs).some(({ name }) => choosers.has(name))) stretches.push([]);
  }
  return stretches.map((stretch) => ({ given, nodes: stretch }));
}

/** The experts that these ids name. A faulty kernel's ids may also name none. */
export function expertsIn({ value }: Stack, ids: Tensor | undefined): number[] {
  return [...new Set<number>(ids?.data)].filter((id) => id >= 0 && id < value.shape[0]);
}

/** The weights of one part of a model. An expert is read once something has chosen it, and all else at the start. */
export class PartWeights {
  readonly tensors = new Map<string, Tensor>();
  readonly stacks = new Map<string, Stack>();
  private readonly progress: ((label: string) => void) | undefined;

  private constructor(progress?: (label: string) => void) {
    this.progress = progress;
  }

  /** `graphs` are the part as each backend and pass has it. */
  static async load(graphs: readonly ModelGraph[], progress?: (label: string) => void): Promise<PartWeights> {
    const weights = new PartWeights(progress);
    for (const graph of graphs) {
      for (const value of givenAs(graph, 'weight')) {
        if (weights.tensors.has(value.name)) continue;
        const { name, load, members } = named(graph.weights, value);
        const chooser = members && chooserFor(graphs, value);
        progress?.(`reading ${name}`);
        const tensor = chooser ? zeroTensor(value.dtype, value.shape) : await load();
        if (members && chooser) weights.stacks.set(value.name, { value, chooser, tensor, members, reads: new Map() });
        weights.tensors.set(value.name, tensor);
      }
    }
    return weights;
  }

  /** Reads the experts that these stages choose. */
  async follow(stages: ReadonlyMap<string, Tensor>): Promise<void> {
    for (const stack of this.stacks.values()) await this.read(stack, stages.get(stack.chooser));
  }

  /** The same for the reference, whose perturbed runs take the other side of each near-tie. */
  async followEstimates(estimates: ReadonlyMap<string, Estimate>): Promise<void> {
    for (const stack of this.stacks.values()) {
      const { center, runs = [], f32Runs = [] } = estimates.get(stack.chooser) ?? {};
      for (const ids of [center, ...runs, ...f32Runs]) await this.read(stack, ids);
    }
  }

  private async read(stack: Stack, ids: Tensor | undefined): Promise<void> {
    const readExpert = async (expert: number): Promise<void> => {
      this.progress?.(`reading expert ${expert}`);
      const bytes = bytesOf(await stack.members[expert].load());
      bytesOf(stack.tensor).set(bytes, expert * bytes.length);
    };
    for (const expert of expertsIn(stack, ids)) await cached(stack.reads, expert, () => readExpert(expert));
  }
}
