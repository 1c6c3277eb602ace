import { type Tensor, tensorOfValues, zeroTensor } from '@opdiff/harness/tensor';
import { FRAMES, type Model } from './model.ts';
import { TOKEN_IDS } from './model-net.ts';

/** Tokens, or embeddings `[count, hidden]` that come from elsewhere, such as image patches. */
export type Prompt = readonly number[] | Float32Array;

/** Throws before anything is run, so that the sequence's state stays as it was. */
export function checkRoom(length: number, more: number, capacity: number): void {
  if (length + more <= capacity) return;
  const held = `it holds ${length} of ${capacity} positions, and ${more} more do not fit`;
  throw new Error(`the sequence's cache is full: ${held}. Reset it, or load the model with more capacity`);
}

/** The part of the model that takes the prompt. */
export function entryFor(prompt: Prompt): 'embedding' | 'frames' {
  return prompt instanceof Float32Array ? 'frames' : 'embedding';
}

export function positionsIn({ config }: Model, prompt: Prompt): number {
  return prompt instanceof Float32Array ? prompt.length / config.hidden : prompt.length;
}

/** The inputs of a graph that runs `count` positions of the prompt. */
export function feedsOf(
  model: Model,
  prompt: Prompt,
  start = 0,
  count = positionsIn(model, prompt),
): Map<string, Tensor> {
  if (!(prompt instanceof Float32Array)) {
    return new Map([[TOKEN_IDS, tensorOfValues('i32', [count], prompt.slice(start, start + count))]]);
  }
  const { hidden } = model.config;
  const frames = tensorOfValues('f32', [count, hidden], prompt.subarray(start * hidden, (start + count) * hidden));
  // DeepSeek-V4's hashed layers route by token. Every frame goes as token 0.
  return new Map([
    [FRAMES, frames],
    [TOKEN_IDS, zeroTensor('i32', [count])],
  ]);
}
