import { UsageError } from '@opdiff/harness/errors';
import { type Graph, stagesOf } from '@opdiff/harness/program/graph';
import { Stream } from '@opdiff/harness/random';
import type { Tensor } from '@opdiff/harness/tensor';
import type { Model, ModelGraph, Part } from '../model.ts';
import type { CacheShape, Room } from '../model-net.ts';

/** 2 GiB in float64. */
const MAX_LOGITS = 2 ** 28;
const SMALL_HIDDEN = 256;
/** Blocks of 4 and 8 close both in this prompt and in the first step. The second step is the first replay. */
const SMALL_RUN = { prompt: 23, steps: 2 };
/** One step meets the kernels for a single token. */
const LARGE_RUN = { prompt: 8, steps: 1 };

/** One run of the model: the prompt, or one token after it. */
export interface ModelPass {
  /** 0 for the prompt. */
  readonly index: number;
  readonly position: number;
  readonly tokens: readonly number[];
}

/** The residual that a layer starts from, in place of what the layers before it would give. */
export interface LayerInput {
  /** For the report. */
  origin(layer: number): string;
  residual(layer: number, pass: ModelPass): Tensor;
}

function usualRun({ config }: Model): typeof SMALL_RUN {
  return config.hidden <= SMALL_HIDDEN ? SMALL_RUN : LARGE_RUN;
}

/** `count` tokens that depend on the seed alone. */
export function seededTokens(model: Model, seed: number, count?: number, purpose = 'prompt'): number[] {
  const { vocab, context = Infinity } = model.config;
  const length = count ?? Math.min(usualRun(model).prompt, context);
  const stream = new Stream(`${seed}/${purpose}`);
  return Array.from({ length }, (_, index) => stream.integer(index, 0, vocab - 1));
}

/** The steps of a check that generates nothing. */
export function usualSteps(model: Model, seed: number, prompt: readonly number[]): number[] {
  const { context = Infinity } = model.config;
  return seededTokens(model, seed, Math.min(usualRun(model).steps, context - prompt.length), 'steps');
}

/** Throws a `UsageError` if the model, or the memory for its logits, has no room for that many tokens. */
export function checkContext(model: Model, prompt: number, generate: number): void {
  const { context = Infinity, vocab } = model.config;
  if (prompt + generate > context) {
    const wanted = `a prompt of ${prompt} tokens${generate > 0 ? ` and ${generate} more to generate` : ''}`;
    const key = 'max_position_embeddings, or context_length in GGUF';
    throw new UsageError(`${model.name} has a context of ${context} positions (${key}): no capacity for ${wanted}`);
  }
  const most = Math.floor(MAX_LOGITS / vocab);
  if (Math.max(prompt, generate) <= most) return;
  throw new UsageError(
    `the check holds the logits of every token, and those of ${model.name} fit for ${most}: use fewer`,
  );
}

/** What a check runs: a prompt, then given tokens one at a time, so that all who are checked see the same ones. */
export class CheckPlan {
  readonly model: Model;
  readonly passes: readonly ModelPass[];
  readonly parts: readonly Part[];
  readonly layers: readonly number[];
  readonly input: LayerInput | undefined;

  /** Of the model's layers, only `layers` are judged. The reference runs the others, unless there is an `input`. */
  constructor(
    model: Model,
    prompt: readonly number[],
    steps: readonly number[],
    layers = model.layers,
    input?: LayerInput,
  ) {
    this.model = model;
    this.layers = layers;
    this.input = input;
    this.parts = input ? layers : ['embedding', ...model.layers, 'head'];
    const stepPasses = steps.map((token, step) => ({
      index: step + 1,
      position: prompt.length + step,
      tokens: [token],
    }));
    this.passes = [{ index: 0, position: 0, tokens: prompt }, ...stepPasses];
  }

  judges(part: Part): boolean {
    return typeof part !== 'number' || this.layers.includes(part);
  }

  /** What the part starts from, unless that is the output of the part before it. */
  startOf(part: Part, pass: ModelPass): Tensor | undefined {
    return typeof part === 'number' && !this.layers.includes(part - 1) ? this.input?.residual(part, pass) : undefined;
  }

  room(cache: CacheShape = { cacheLayout: 'head_major' }): Room {
    const chunk = this.passes[0].tokens.length;
    return { capacity: chunk + this.passes.length - 1, chunk, ...cache };
  }

  graph(part: Part, { tokens }: ModelPass, cache?: CacheShape): ModelGraph {
    return this.model.graph([part], tokens.length, this.room(cache));
  }

  /** The prompt's graph for each part that is judged. */
  promptGraphs(): Graph[] {
    return this.parts.filter((part) => this.judges(part)).map((part) => this.graph(part, this.passes[0]));
  }

  stageNames(): string[] {
    return [...new Set(this.promptGraphs().flatMap((graph) => stagesOf(graph).map(({ name }) => name)))];
  }
}
