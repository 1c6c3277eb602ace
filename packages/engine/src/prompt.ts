import { UsageError } from '@opdiff/harness/errors';
import { type Tensor, tensorOfValues } from '@opdiff/harness/tensor';
import { FRAMES, type Model } from './model.ts';
import { TOKEN_IDS } from './model-net.ts';

/** Embeddings that come from elsewhere, such as image patches. */
export interface Frames {
  /** `[count, hidden]`, row-major. */
  readonly embeddings: Float32Array;
  /** What DeepSeek-V4's hashed layers route each frame by. Default: token 0, as a placeholder. */
  readonly tokens?: readonly number[];
}

export type Prompt = readonly number[] | Frames;

/** A sequence has no room for more positions. Nothing was run, so its state is as it was. */
export class ContextFull extends Error {
  override readonly name = 'ContextFull';
  readonly code = 'OPDIFF_CONTEXT_FULL';
}

export function checkRoom(length: number, more: number, capacity: number): void {
  if (length + more <= capacity) return;
  const held = `it holds ${length} of ${capacity} positions, and ${more} more do not fit`;
  throw new ContextFull(`the sequence's cache is full: ${held}. Reset it, or load the model with more capacity`);
}

/** A prompt that has been checked against a model, to be run in pieces. */
export class CheckedPrompt {
  readonly length: number;
  /** The part of the model that takes it. */
  readonly entry: 'embedding' | 'frames';
  private readonly tokens: readonly number[];
  private readonly embeddings: Float32Array | undefined;
  private readonly hidden: number;

  constructor(model: Model, prompt: Prompt) {
    this.hidden = model.config.hidden;
    this.embeddings = 'embeddings' in prompt ? prompt.embeddings : undefined;
    this.entry = this.embeddings ? 'frames' : 'embedding';
    this.length = 'embeddings' in prompt ? prompt.embeddings.length / this.hidden : prompt.length;
    if (this.length === 0) throw new UsageError('the prompt is empty');
    if (!Number.isInteger(this.length)) {
      throw new UsageError(`embeddings must be whole rows of ${this.hidden}, not ${this.embeddings?.length} numbers`);
    }
    this.tokens = 'embeddings' in prompt ? (prompt.tokens ?? new Array(this.length).fill(0)) : prompt;
    if (this.tokens.length !== this.length) {
      throw new UsageError(`there are ${this.length} embeddings, but ${this.tokens.length} tokens for them`);
    }
    model.checkTokens(this.tokens);
  }

  /** The inputs of a graph that runs `count` positions of it. */
  feeds(start = 0, count = this.length): Map<string, Tensor> {
    const feeds = new Map([[TOKEN_IDS, tensorOfValues('i32', [count], this.tokens.slice(start, start + count))]]);
    const data = this.embeddings?.slice(start * this.hidden, (start + count) * this.hidden);
    return data ? feeds.set(FRAMES, { dtype: 'f32', shape: [count, this.hidden], data }) : feeds;
  }
}
