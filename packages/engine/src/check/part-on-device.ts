import type { Device } from '@opdiff/harness/device';
import { type Graph, givenAs, named, type Role } from '@opdiff/harness/program/graph';
import { LoadedGraph } from '@opdiff/harness/program/loaded';
import type { Tensor } from '@opdiff/harness/tensor';
import { Buffers } from '../runtime/buffers.ts';
import type { Observation, PartRun } from './subject.ts';

export function upload(device: Device, { graph, feeds }: PartRun, roles: readonly Role[]): Buffers {
  const buffers = new Buffers(device);
  for (const value of graph.given.filter(({ role }) => roles.includes(role)))
    buffers.upload(value, named(feeds, value));
  return buffers;
}

/** A run of a part's passes with a state of its own. */
class Track {
  private readonly device: Device;
  private readonly weights: Buffers;
  private readonly state: Buffers;
  private readonly keep: readonly string[] | undefined;
  private loaded: LoadedGraph | undefined;

  constructor(device: Device, weights: Buffers, first: PartRun, keep?: readonly string[]) {
    this.device = device;
    this.weights = weights;
    this.state = upload(device, first, ['state']);
    this.keep = keep;
  }

  /** Steps share one graph, which is prepared once and replayed. */
  async run({ graph, pass, feeds }: PartRun): Promise<LoadedGraph> {
    const loaded = this.loaded?.graph === graph ? this.loaded : await this.prepare(graph);
    for (const input of givenAs(graph, 'input')) loaded.write(input, named(feeds, input));
    await loaded.run({ cache_len: pass.position });
    return loaded;
  }

  dispose(): void {
    this.loaded?.dispose();
    this.state.release();
  }

  private async prepare(graph: Graph): Promise<LoadedGraph> {
    this.loaded?.dispose();
    this.loaded = undefined;
    const places = new Map([...this.weights.places, ...this.state.places]);
    this.loaded = await LoadedGraph.prepare(this.device, graph, { places, keep: this.keep });
    return this.loaded;
  }
}

/** One part of a model on a device, run twice: with a buffer for every stage, and with buffers shared as usual. */
export class PartOnDevice {
  readonly device: Device;
  private readonly weights: Buffers;
  private readonly captured: Track;
  private readonly untapped: Track;

  constructor(device: Device, first: PartRun) {
    this.device = device;
    this.weights = upload(device, first, ['weight']);
    this.captured = new Track(device, this.weights, first);
    this.untapped = new Track(device, this.weights, first, [first.graph.output.storage]);
  }

  async observe(run: PartRun): Promise<Observation> {
    const stages: Map<string, Tensor> = await (await this.captured.run(run)).capture();
    const untapped = await (await this.untapped.run(run)).read(run.graph.output);
    return { stage: ({ name }) => stages.get(name), untapped };
  }

  dispose(): void {
    this.captured.dispose();
    this.untapped.dispose();
    this.weights.release();
  }
}
