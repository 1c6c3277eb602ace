import { formatValue } from '@opdiff/harness/compare';
import type { EngineSequence } from './adapter.ts';

/** The engine has done something wrong, and the contract need go no further. */
export class Breach extends Error {}

/** The contract cannot be tried on this engine. */
export class Inapplicable extends Error {}

type Method = Exclude<keyof EngineSequence, 'length'>;
type State = Readonly<Record<string, Float32Array>>;

/** The first element whose bits differ, in words. */
export function firstDifference(name: string, got: Float32Array, wanted: Float32Array): string | undefined {
  if (got.length !== wanted.length) return `${name} has ${got.length} elements, not ${wanted.length}`;
  const index = got.findIndex((value, at) => !Object.is(value, wanted[at]));
  return index < 0 ? undefined : `${name}[${index}] is ${formatValue(got[index])}, not ${formatValue(wanted[index])}`;
}

/** A copy, since an engine may give the same array every time. */
export function floatsFrom(source: string, given: unknown): Float32Array {
  if (given instanceof Float32Array) return given.slice();
  throw new Breach(`${source} must give a Float32Array, not ${Object.prototype.toString.call(given).slice(8, -1)}`);
}

/** Outputs that are all zeros or NaN would equal each other and prove nothing. */
export function outputFrom(source: string, given: unknown): Float32Array {
  const output = floatsFrom(source, given);
  const wrong = output.findIndex((value) => !Number.isFinite(value));
  if (wrong >= 0) throw new Breach(`${source} gave ${output[wrong]} at element ${wrong}`);
  if (output.every((value) => value === 0)) throw new Breach(`${source} gave nothing but zeros`);
  return output;
}

/** An engine's sequence, whose answers are checked for form. A call that it lacks throws `Inapplicable`. */
export class Driver {
  readonly raw: EngineSequence;
  private readonly vocab: number;
  private disposed = false;

  constructor(raw: EngineSequence, vocab: number) {
    this.raw = raw;
    this.vocab = vocab;
  }

  has(method: Method): boolean {
    return typeof this.raw[method] === 'function';
  }

  need(...methods: Method[]): this {
    const missing = methods.filter((method) => !this.has(method)).map((method) => `${method}()`);
    if (missing.length > 0) throw new Inapplicable(`the engine's sequence has no ${missing.join(' and no ')}`);
    return this;
  }

  async prefill(tokens: readonly number[]): Promise<Float32Array> {
    return this.logits('prefill()', await this.need('prefill').raw.prefill?.([...tokens]));
  }

  async prefillFrames(frames: Float32Array): Promise<Float32Array> {
    return this.logits('prefillFrames()', await this.need('prefillFrames').raw.prefillFrames?.(frames.slice()));
  }

  async step(token: number, method: 'step' | 'directStep' = 'step'): Promise<Float32Array> {
    return this.logits(`${method}()`, await this.need(method).raw[method]?.(token));
  }

  /** The logits of each token in turn. */
  async steps(tokens: readonly number[], method?: 'step' | 'directStep'): Promise<Float32Array[]> {
    const all: Float32Array[] = [];
    for (const token of tokens) all.push(await this.step(token, method));
    return all;
  }

  async greedy(token: number): Promise<number> {
    const choice = (await this.need('greedy').raw.greedy?.(token)) as number;
    if (Number.isInteger(choice) && choice >= 0 && choice < this.vocab) return choice;
    throw new Breach(`greedy() gave ${String(choice).slice(0, 40)}, which is not a token from 0 to ${this.vocab - 1}`);
  }

  /** Feeds each choice back, and gives the last. */
  async generate(first: number, count: number): Promise<number> {
    let token = first;
    for (let made = 0; made < count; made++) token = await this.greedy(token);
    return token;
  }

  /** Nothing if the engine does not show it. */
  async readState(): Promise<State | undefined> {
    const state = await this.raw.readState?.();
    const copies = Object.entries(state ?? {}).map(([name, values]) => [name, floatsFrom('readState()', values)]);
    return state && Object.fromEntries(copies);
  }

  async dispose(): Promise<void> {
    if (!this.disposed) await this.raw.dispose?.();
    this.disposed = true;
  }

  private logits(source: string, given: unknown): Float32Array {
    const logits = outputFrom(source, given);
    if (logits.length === this.vocab) return logits;
    throw new Breach(`${source} gave ${logits.length} logits, and the vocabulary has ${this.vocab} tokens`);
  }
}
