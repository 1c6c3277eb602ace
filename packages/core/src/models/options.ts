import { checkContext, seededTokens } from '@opdiff/engine/check/plan';
import type { Model } from '@opdiff/engine/model';
import { UsageError } from '@opdiff/harness/errors';

/** What is run of a model, as plain data. */
export interface ModelOptions {
  /** The prompt. Default: seeded tokens. */
  readonly tokens?: readonly number[];
  /** How many seeded tokens. */
  readonly promptLength?: number;
  /** Greedy tokens after the prompt. */
  readonly generate?: number;
  /** A preset leaves the others out. A checkpoint keeps them all. */
  readonly layers?: readonly number[];
  /** What those layers start from: `tokens`, `seeded`, or the path of a file of stages. */
  readonly input?: string;
  /** The format of a preset's matrices. */
  readonly weightFormat?: string;
  /** Whether the backends were opened with `--fill`. */
  readonly fill?: boolean;
}

/** Throws a `UsageError` if the model cannot take it. */
export function promptFor(model: Model, { tokens, promptLength, generate = 0 }: ModelOptions, seed: number): number[] {
  if (tokens && promptLength) throw new UsageError('give either --tokens or --prompt-length, not both');
  checkContext(model, promptLength ?? 0, 0);
  const prompt = tokens ? [...tokens] : seededTokens(model, seed, promptLength);
  if (prompt.length === 0) throw new UsageError('the prompt is empty: give at least one token');
  model.checkTokens(prompt);
  checkContext(model, prompt.length, generate);
  return prompt;
}
