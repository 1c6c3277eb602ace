import type { Device } from '@opdiff/harness/device';
import { type GivenRole, type Graph, givenAs, named } from '@opdiff/harness/program/graph';
import { LoadedGraph } from '@opdiff/harness/program/loaded';
import type { Tensor } from '@opdiff/harness/tensor';
import { type PartWeights, stretchesOf } from '../part-weights.ts';
import { Buffers } from '../runtime/buffers.ts';
import type { ObservedStages, PartRun } from './stage-source.ts';
import { WeightsOnDevice } from './weights-on-device.ts';

/** Uploads the graph's given values of these roles, unless they are there. */
export function upload(buffers: Buffers, { graph, feeds }: PartRun, roles: readonly GivenRole[]): Buffers {
  const missing = graph.given.filter(({ role, storage }) => roles.includes(role) && !buffers.places.has(storage));
  for (const value of missing) buffers.upload(value, named(feeds, value));
  return buffers;
}

/** A part's passes, with a state of their own. */
interface PartState {
  readonly state: Buffers;
  graph?: Graph;
  /** The stretches of that graph that are prepared. Steps share one graph, so they are replayed. */
  readonly loaded: LoadedGraph[];
}

function discard({ loaded }: PartState, from = 0): void {
  for (const stretch of loaded.splice(from)) stretch.dispose();
}

/** One part of a model on a device, run twice: with a buffer for every stage, and with buffers reused as usual. */
export class PartOnDevice {
  private readonly device: Device;
  private readonly weights: WeightsOnDevice;
  private readonly captured: PartState;
  private readonly uncaptured: PartState;

  constructor(device: Device, weights: PartWeights) {
    this.device = device;
    this.weights = new WeightsOnDevice(device, weights);
    this.captured = { state: new Buffers(device), loaded: [] };
    this.uncaptured = { state: new Buffers(device), loaded: [] };
  }

  /** `usual` is the same part as it is fitted when no stage is captured. */
  async observe(run: PartRun, usual: Graph): Promise<ObservedStages> {
    const { graph } = run;
    const stages = new Map<string, Tensor>();
    for (const [index, stretch] of stretchesOf(graph).entries()) {
      if (await this.weights.follow(stages)) {
        discard(this.captured, index);
        discard(this.uncaptured);
      }
      const loaded = await this.run(this.captured, run, graph, { index, stretch });
      for (const [name, tensor] of await loaded.capture()) stages.set(name, tensor);
    }
    const whole = await this.run(this.uncaptured, run, usual, { keep: [graph.output.storage] });
    return { stage: ({ name }) => stages.get(name), uncaptured: await whole.read(graph.output) };
  }

  dispose(): void {
    for (const part of [this.captured, this.uncaptured]) {
      discard(part);
      part.state.release();
    }
    this.weights.release();
  }

  /** Runs the graph, or one of its stretches on the buffers of those before it. */
  private async run(
    part: PartState,
    run: PartRun,
    graph: Graph,
    { index = 0, stretch = graph, keep }: { index?: number; stretch?: Graph; keep?: readonly string[] },
  ): Promise<LoadedGraph> {
    if (part.graph !== graph) discard(part);
    part.graph = graph;
    if (part.loaded.length === index) {
      const lasting = [...this.weights.placesFor(graph), ...upload(part.state, run, ['state']).places];
      const places = new Map([...lasting, ...(part.loaded.at(-1)?.places ?? [])]);
      part.loaded.push(await LoadedGraph.prepare(this.device, stretch, { places, keep }));
    }
    const loaded = part.loaded[index];
    for (const input of givenAs(graph, 'input')) {
      if (loaded.places.has(input.storage)) loaded.write(input, named(run.feeds, input));
    }
    await loaded.run({ cache_len: run.pass.position });
    return loaded;
  }
}
