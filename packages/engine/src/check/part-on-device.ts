import type { Device } from '@opdiff/harness/device';
import { type GivenRole, type Graph, givenAs, named } from '@opdiff/harness/program/graph';
import { LoadedGraph } from '@opdiff/harness/program/loaded';
import { Buffers } from '../runtime/buffers.ts';
import type { ObservedStages, PartRun } from './stage-source.ts';

/** Uploads the graph's given values of these roles, unless they are there. */
export function upload(buffers: Buffers, { graph, feeds }: PartRun, roles: readonly GivenRole[]): Buffers {
  const missing = graph.given.filter(({ role, storage }) => roles.includes(role) && !buffers.places.has(storage));
  for (const value of missing) buffers.upload(value, named(feeds, value));
  return buffers;
}

/** A part's passes, with a state of their own. */
interface PartState {
  readonly state: Buffers;
  loaded?: LoadedGraph;
}

/** One part of a model on a device, run twice: with a buffer for every stage, and with buffers reused as usual. */
export class PartOnDevice {
  private readonly device: Device;
  private readonly weights: Buffers;
  private readonly captured: PartState;
  private readonly uncaptured: PartState;

  constructor(device: Device) {
    this.device = device;
    this.weights = new Buffers(device);
    this.captured = { state: new Buffers(device) };
    this.uncaptured = { state: new Buffers(device) };
  }

  /** `usual` is the same part as it is fitted when no stage is captured. */
  async observe(run: PartRun, usual: Graph): Promise<ObservedStages> {
    const { graph } = run;
    const stages = await (await this.run(this.captured, run, graph)).capture();
    const uncaptured = await (await this.run(this.uncaptured, run, usual, [graph.output.storage])).read(graph.output);
    return { stage: ({ name }) => stages.get(name), uncaptured };
  }

  dispose(): void {
    for (const { loaded, state } of [this.captured, this.uncaptured]) {
      loaded?.dispose();
      state.release();
    }
    this.weights.release();
  }

  /** Steps share one graph, which is prepared once and replayed. */
  private async run(part: PartState, run: PartRun, graph: Graph, keep?: readonly string[]): Promise<LoadedGraph> {
    if (part.loaded?.graph !== graph) {
      part.loaded?.dispose();
      part.loaded = undefined;
      const places = [...upload(this.weights, run, ['weight']).places, ...upload(part.state, run, ['state']).places];
      part.loaded = await LoadedGraph.prepare(this.device, graph, { places: new Map(places), keep });
    }
    for (const input of givenAs(graph, 'input')) part.loaded.write(input, named(run.feeds, input));
    await part.loaded.run({ cache_len: run.pass.position });
    return part.loaded;
  }
}
