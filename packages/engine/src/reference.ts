import { UsageError } from '@opdiff/harness/errors';
import { carriedState, givenAs, named, type Stage, stagesOf } from '@opdiff/harness/program/graph';
import { interpret } from '@opdiff/harness/program/interpret';
import { type Tensor, valuesOf } from '@opdiff/harness/tensor';
import { GREEDY, LOGITS, type Model, type ModelGraph, type Part, RESIDUAL } from './model.ts';
import type { Room } from './model-net.ts';
import { CheckedPrompt, checkRoom, type Prompt } from './prompt.ts';

export interface Prediction {
  /** Of the last position. */
  readonly logits: Float64Array;
  /** Their argmax. */
  readonly token: number;
}

/** The graph's weights, added to those that are `loaded` already. */
export async function loadWeights(graph: ModelGraph, loaded = new Map<string, Tensor>()): Promise<Map<string, Tensor>> {
  for (const weight of givenAs(graph, 'weight')) {
    if (!loaded.has(weight.name)) loaded.set(weight.name, await named(graph.weights, weight).load());
  }
  return loaded;
}

/** NaN in the reference would make every comparison with it meaningless. */
export function checkFinite(model: Model, graph: ModelGraph, tensorOf: (stage: Stage) => Tensor): void {
  const broken = stagesOf(graph).find((stage) => !valuesOf(tensorOf(stage)).every(Number.isFinite));
  if (broken === undefined) return;
  const node = graph.nodes.find(({ outputs }) => Object.values(outputs).includes(broken));
  const weights = Object.values(node?.inputs ?? {}).flatMap(({ name }) => graph.weights.get(name)?.name ?? []);
  const suspect = weights.length > 0 ? `tensor "${weights.join('" or "')}"` : 'the weights';
  throw new UsageError(`${model.name}: stage ${broken.name} is NaN or infinite even in float64. Check ${suspect}`);
}

/** A sequence in float64. It reads one part's weights at a time and keeps none, so any model fits. */
export class ReferenceSequence {
  length = 0;
  private readonly model: Model;
  private readonly room: Room;
  private readonly carried = new Map<string, Tensor>();

  constructor(model: Model, room: Room) {
    this.model = model;
    this.room = room;
  }

  /** Runs at most `room.chunk` positions. `onStage` sees every stage, with the logits of all positions. */
  async run(prompt: Prompt, onStage?: (stage: Stage, tensor: Tensor) => void): Promise<Prediction> {
    const checked = new CheckedPrompt(this.model, prompt);
    checkRoom(this.length, checked.length, this.room.capacity);
    if (checked.length > this.room.chunk) throw new Error(`one run takes up to ${this.room.chunk} positions`);
    const feeds = checked.feeds();
    let values = new Map<string, Tensor>();
    for (const part of [checked.entry, ...this.model.layers, onStage ? 'head' : 'last_head'] satisfies Part[]) {
      const graph = this.model.graph([part], checked.length, this.room);
      values = await this.runPart(graph, feeds);
      feeds.set(RESIDUAL, named(values, graph.output));
      for (const stage of stagesOf(graph)) onStage?.(stage, named(values, stage));
    }
    this.length += checked.length;
    const logits = valuesOf(named(values, { name: LOGITS })).slice(-this.model.config.vocab);
    return { logits, token: named(values, { name: GREEDY }).data[0] };
  }

  /** `first` and the greedy predictions after it, `count` in all. The last one's token is not run. */
  async continueGreedily(first: Prediction, count: number): Promise<Prediction[]> {
    const predictions = [first].slice(0, count);
    while (predictions.length < count) predictions.push(await this.run([predictions[predictions.length - 1].token]));
    return predictions;
  }

  private async runPart(graph: ModelGraph, feeds: ReadonlyMap<string, Tensor>): Promise<Map<string, Tensor>> {
    const given = new Map([...feeds, ...this.carried, ...(await loadWeights(graph))]);
    const values = interpret(graph, given, { cache_len: this.length });
    checkFinite(this.model, graph, (stage) => named(values, stage));
    for (const [name, tensor] of carriedState(graph, values)) this.carried.set(name, tensor);
    for (const name of graph.weights.keys()) values.delete(name);
    return values;
  }
}
