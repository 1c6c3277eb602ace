import { UsageError } from '@opdiff/harness/errors';
import { carriedState, givenAs, named, type Stage, stagesOf } from '@opdiff/harness/program/graph';
import { interpret } from '@opdiff/harness/program/interpret';
import { type Tensor, valuesOf } from '@opdiff/harness/tensor';
import { GREEDY, LOGITS, type Model, type ModelGraph, type Part, RESIDUAL } from './model.ts';
import { PartWeights, stretchesOf } from './part-weights.ts';
import { feedsOf } from './prompt.ts';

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

/** How far a run of these parts has come, for a line of progress. */
export function describePart({ name }: Model, part: Part, parts: readonly Part[], step = 0): string {
  const place = `${typeof part === 'number' ? `layer ${part}` : part} (${parts.indexOf(part) + 1} of ${parts.length})`;
  return `${name.split(/[/\\]/).at(-1)}: ${place}${step > 0 ? `, step ${step}` : ''}`;
}

/** NaN in the reference would make every comparison with it meaningless. */
export function checkFinite(model: Model, graph: ModelGraph, tensorOf: (stage: Stage) => Tensor): void {
  const broken = stagesOf(graph).find((stage) => !valuesOf(tensorOf(stage)).every(Number.isFinite));
  if (broken === undefined) return;
  const node = graph.nodes.find(({ outputs }) => Object.values(outputs).includes(broken));
  const weights = Object.values(node?.inputs ?? {}).flatMap(({ name }) => graph.weights.get(name) ?? []);
  // A scale's name here is not the one that it has in the file.
  const scales = weights.flatMap((weight) => Object.values(weight.scales ?? {}).map(({ name }) => name));
  const names = weights.map(({ name }) => name).filter((name) => !scales.includes(name));
  const withScales = scales.length > 0 ? ' and its scales' : '';
  const suspect = names.length > 0 ? `tensor "${names.join('" or "')}"${withScales}` : 'the weights';
  throw new UsageError(`${model.name}: stage ${broken.name} is NaN or infinite even in float64. Check ${suspect}`);
}

/**
 * The first `count` greedy predictions after a prompt, in float64. It reads one part's weights at a time and keeps
 * none, so any model fits. `onStage` sees every stage of the prompt, with the logits of all its positions.
 */
export async function predict(
  model: Model,
  prompt: readonly number[],
  count: number,
  onStage?: (stage: Stage, tensor: Tensor) => void,
  progress?: (label: string) => void,
): Promise<Prediction[]> {
  const room = { capacity: prompt.length + count, chunk: prompt.length, cacheLayout: 'head_major' } as const;
  const state = new Map<string, Tensor>();

  const run = async (tokens: readonly number[], cache_len: number, see?: typeof onStage): Promise<Prediction> => {
    const feeds = feedsOf(model, tokens);
    let values = new Map<string, Tensor>();
    const parts = ['embedding', ...model.layers, see ? 'head' : 'last_head'] as const;
    for (const part of parts) {
      progress?.(`${describePart(model, part, parts, cache_len - prompt.length + 1)}: the reference`);
      const graph = model.graph([part], tokens.length, room);
      const weights = await PartWeights.load([graph]);
      values = new Map([...feeds, ...state, ...weights.tensors]);
      for (const stretch of stretchesOf(graph)) {
        await weights.follow(values);
        values = interpret(stretch, values, { cache_len });
      }
      checkFinite(model, graph, (stage) => named(values, stage));
      for (const [name, tensor] of carriedState(graph, values)) state.set(name, tensor);
      for (const name of graph.weights.keys()) values.delete(name);
      feeds.set(RESIDUAL, named(values, graph.output));
      for (const stage of stagesOf(graph)) see?.(stage, named(values, stage));
    }
    const logits = valuesOf(named(values, { name: LOGITS })).slice(-model.config.vocab);
    return { logits, token: named(values, { name: GREEDY }).data[0] };
  };

  const predictions = [await run(prompt, 0, onStage)];
  for (let step = 0; step < count - 1; step++)
    predictions.push(await run([predictions[step].token], prompt.length + step));
  return predictions.slice(0, count);
}
