import { UsageError } from '@opdiff/harness/errors';
import { type Graph, stagesOf } from '@opdiff/harness/program/graph';
import { Stream } from '@opdiff/harness/random';
import type { Model, ModelGraph, Part } from '../model.ts';
import type { CacheLayout, Room } from '../net.ts';

/** With the two steps after it, this closes blocks of 4 and 8 both in the prompt and in a step. */
const SMALL_PROMPT = 23;
const LARGE_PROMPT = 8;
const SMALL_HIDDEN = 256;
/** The first step meets the kernels for one token, and the second is the first replay. */
const USUAL_STEPS = 2;

/** One run of the model: the prompt, or one token after it. */
export interface Pass {
  /** 0 for the prompt. */
  readonly index: number;
  readonly position: number;
  readonly tokens: readonly number[];
}

/** `count` tokens that depend on the seed alone. */
export function seededTokens(model: Model, seed: number, count?: number, purpose = 'prompt'): number[] {
  const { vocab, hidden, context = Infinity } = model.config;
  const length = count ?? Math.min(hidden <= SMALL_HIDDEN ? SMALL_PROMPT : LARGE_PROMPT, context);
  const stream = new Stream(`${seed}/${purpose}`);
  return Array.from({ length }, (_, index) => stream.integer(index, 0, vocab - 1));
}

/** The steps of a check that generates nothing. */
export function usualSteps(model: Model, seed: number, prompt: readonly number[]): number[] {
  const { context = Infinity } = model.config;
  return seededTokens(model, seed, Math.min(USUAL_STEPS, context - prompt.length), 'steps');
}

export function checkContext(model: Model, prompt: number, generate: number): void {
  const { context = Infinity } = model.config;
  if (prompt + generate <= context) return;
  const wanted = `a prompt of ${prompt} tokens${generate > 0 ? ` and ${generate} more to generate` : ''}`;
  const key = 'max_position_embeddings, or context_length in GGUF';
  throw new UsageError(`${model.name} has a context of ${context} positions (${key}): no capacity for ${wanted}`);
}

/** What a check runs: a prompt, then given tokens one at a time, so that all who are checked see the same ones. */
export class CheckPlan {
  readonly model: Model;
  readonly passes: readonly Pass[];
  readonly parts: readonly Part[];
  private readonly layers: readonly number[];

  /** Of the model's layers, only `layers` are judged. The reference runs the others. */
  constructor(model: Model, prompt: readonly number[], steps: readonly number[], layers = model.layers) {
    this.model = model;
    this.layers = layers;
    this.parts = ['embedding', ...model.layers, 'head'];
    const stepPasses = steps.map((token, step) => ({
      index: step + 1,
      position: prompt.length + step,
      tokens: [token],
    }));
    this.passes = [{ index: 0, position: 0, tokens: prompt }, ...stepPasses];
  }

  get judgesAll(): boolean {
    return this.parts.every((part) => this.judges(part));
  }

  judges(part: Part): boolean {
    return typeof part !== 'number' || this.layers.includes(part);
  }

  room(cacheLayout: CacheLayout = 'head_major'): Room {
    const chunk = this.passes[0].tokens.length;
    return { capacity: chunk + this.passes.length - 1, chunk, cacheLayout };
  }

  graph(part: Part, { tokens }: Pass, cacheLayout?: CacheLayout): ModelGraph {
    return this.model.graph([part], tokens.length, this.room(cacheLayout));
  }

  /** The prompt's graph for each part that is judged. */
  promptGraphs(): Graph[] {
    return this.parts.filter((part) => this.judges(part)).map((part) => this.graph(part, this.passes[0]));
  }

  stageNames(): string[] {
    return [...new Set(this.promptGraphs().flatMap((graph) => stagesOf(graph).map(({ name }) => name)))];
  }
}
