import type { BufferId, Call, Device, DeviceInfo, Program, ProgramId, Support, Variables } from '../device.ts';
import type { DType } from '../dtype.ts';
import type { Params } from '../params.ts';
import type { FusedBlock } from './block.ts';
import { Fitter } from './fit.ts';
import type { Graph } from './graph.ts';
import { LoadedGraph } from './loaded.ts';

interface LoadedBlock {
  readonly loaded: LoadedGraph;
  readonly variables: Variables;
}

/** A device that takes calls of a block, and runs each one's op calls as one program. */
export class ProgramDevice implements Device {
  readonly info: DeviceInfo;
  private readonly device: Device;
  private readonly spec: FusedBlock;
  private readonly fitter: Fitter;
  private readonly prepared = new Map<ProgramId, LoadedBlock[]>();

  constructor(device: Device, spec: FusedBlock) {
    this.info = device.info;
    this.device = device;
    this.spec = spec;
    this.fitter = new Fitter(device, () => spec.newBridge());
  }

  /** Rejects with `Unsupported` if some call has no kernel. */
  fit(params: Params): Promise<Graph> {
    return this.fitter.fit(this.spec.wiring(params).graph);
  }

  support(op: string, kernel: string | undefined, candidates: readonly Params[]): Promise<Support[]> {
    return this.device.support(op, kernel, candidates);
  }

  allocate(dtype: DType, bytes: number): BufferId {
    return this.device.allocate(dtype, bytes);
  }

  write(buffer: BufferId, offset: number, bytes: Uint8Array): void {
    this.device.write(buffer, offset, bytes);
  }

  read(buffer: BufferId, offset: number, length: number): Promise<Uint8Array> {
    return this.device.read(buffer, offset, length);
  }

  release(buffer: BufferId): void {
    this.device.release(buffer);
  }

  async prepare({ calls, widenBindings }: Program): Promise<ProgramId> {
    const blocks: LoadedBlock[] = [];
    try {
      for (const call of calls) blocks.push(await this.load(call, widenBindings));
    } catch (error) {
      for (const { loaded } of blocks) loaded.dispose();
      throw error;
    }
    this.prepared.set(blocks[0].loaded.program, blocks);
    return blocks[0].loaded.program;
  }

  async run(program: ProgramId, variables?: Variables): Promise<void> {
    const blocks = this.prepared.get(program);
    if (blocks === undefined) throw new Error(`there is no program ${program}`);
    await Promise.all(blocks.map((block) => block.loaded.run({ ...block.variables, ...variables })));
  }

  discard(program: ProgramId): void {
    for (const { loaded } of this.prepared.get(program) ?? []) loaded.dispose();
    this.prepared.delete(program);
  }

  close(force?: boolean): Promise<void> {
    return this.device.close(force);
  }

  /** Stages that are not operands share scratch buffers, as they would in an engine. */
  private async load(call: Call, widenBindings: boolean | undefined): Promise<LoadedBlock> {
    const graph = await this.fit(call.params);
    const { outputs } = this.spec.wiring(call.params);
    const views = Object.entries(call.operands);
    const places = new Map(
      views.map(([name, { buffer, offset }]) => [outputs[name]?.storage ?? name, { buffer, offset }]),
    );
    const loaded = await LoadedGraph.prepare(this.device, graph, { places, keep: [], widenBindings });
    const varying = graph.nodes.flatMap((node) => node.varying.map((name) => [name, call.params[name]]));
    return { loaded, variables: Object.fromEntries(varying) };
  }
}
