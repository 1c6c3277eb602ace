import type { Device, ProgramId, Variables } from '../device.ts';
import type { Tensor } from '../tensor.ts';
import { type Graph, lastingStages, type Node, named, type Stage, type Value } from './graph.ts';
import { type Lowered, type LowerOptions, lower, type Place, readTensor, writeTensor } from './lower.ts';

/** The call's stages that `read` gives, by name. An optional one that is still all zeros was not written. */
export async function readStages(
  { spec, outputs }: Node,
  read: (stage: Stage, operand: string) => Promise<Tensor> | undefined,
): Promise<[string, Tensor][]> {
  const reads = Object.entries(outputs).map(async ([operand, stage]): Promise<[string, Tensor][]> => {
    const tensor = await read(stage, operand);
    const isWritten = tensor && (!spec.operands[operand].optional || tensor.data.some((element) => element !== 0));
    return isWritten ? [[stage.name, tensor]] : [];
  });
  return (await Promise.all(reads)).flat();
}

/** A fitted graph that is prepared on a device, with the buffers that it needs besides the caller's. */
export class LoadedGraph {
  readonly graph: Graph;
  private readonly device: Device;
  private readonly lowered: Lowered;
  readonly program: ProgramId;

  private constructor(device: Device, graph: Graph, lowered: Lowered, program: ProgramId) {
    this.device = device;
    this.graph = graph;
    this.lowered = lowered;
    this.program = program;
  }

  /** Weights are written before this. */
  static async prepare(device: Device, graph: Graph, options: LowerOptions): Promise<LoadedGraph> {
    const lowered = lower(device, graph, options);
    try {
      return new LoadedGraph(device, graph, lowered, await device.prepare(lowered.program));
    } catch (error) {
      for (const buffer of lowered.owned) device.release(buffer);
      throw error;
    }
  }

  get places(): ReadonlyMap<string, Place> {
    return this.lowered.places;
  }

  placeOf({ storage }: Pick<Value, 'storage'>): Place {
    return named(this.lowered.places, { name: storage });
  }

  write(value: Value, tensor: Tensor): void {
    writeTensor(this.device, this.placeOf(value), value.dtype, tensor);
  }

  run(variables?: Variables): Promise<void> {
    return this.device.run(this.program, variables);
  }

  read(value: Value): Promise<Tensor> {
    return readTensor(this.device, this.placeOf(value), value);
  }

  /** Every stage that is still there after a run, by name. It must have been prepared without `keep`. */
  async capture(): Promise<Map<string, Tensor>> {
    const lasting = new Set(lastingStages(this.graph).values());
    const reads = this.graph.nodes.map((node) =>
      readStages(node, (stage) => (lasting.has(stage) ? this.read(stage) : undefined)),
    );
    return new Map((await Promise.all(reads)).flat());
  }

  dispose(): void {
    this.device.discard(this.program);
    for (const buffer of this.lowered.owned) this.device.release(buffer);
  }
}
