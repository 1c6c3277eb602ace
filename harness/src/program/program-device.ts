import type { BufferId, Device, DeviceInfo, Program, ProgramId, Support, Variables } from '../device.ts';
import type { DType } from '../dtype.ts';
import type { Params } from '../params.ts';
import type { FusedBlock } from './block.ts';
import { Fitter } from './fit.ts';
import type { Graph } from './graph.ts';
import { LoadedGraph } from './loaded.ts';

/** A device that takes a call of a block, and runs the block's calls as one program. */
export class ProgramDevice implements Device {
  readonly info: DeviceInfo;
  private readonly device: Device;
  private readonly spec: FusedBlock;
  private readonly fitter: Fitter;
  private readonly prepared = new Map<ProgramId, { loaded: LoadedGraph; variables: Variables }>();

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

  /** Stages that are not operands share scratch buffers, as they would in an engine. */
  async prepare({ calls: [call], widenBindings }: Program): Promise<ProgramId> {
    const graph = await this.fit(call.params);
    const { outputs } = this.spec.wiring(call.params);
    const views = Object.entries(call.operands);
    const places = new Map(
      views.map(([name, { buffer, offset }]) => [outputs[name]?.storage ?? name, { buffer, offset }]),
    );
    const loaded = await LoadedGraph.prepare(this.device, graph, { places, keep: [], widenBindings });
    const varying = graph.nodes.flatMap((node) => node.varying.map((name) => [name, call.params[name]]));
    this.prepared.set(loaded.program, { loaded, variables: Object.fromEntries(varying) });
    return loaded.program;
  }

  run(program: ProgramId, variables?: Variables): Promise<void> {
    return this.device.run(program, { ...this.prepared.get(program)?.variables, ...variables });
  }

  discard(program: ProgramId): void {
    this.prepared.get(program)?.loaded.dispose();
    this.prepared.delete(program);
  }

  close(force?: boolean): Promise<void> {
    return this.device.close(force);
  }
}
