import type { StoredRows } from './formats/rows.ts';
import { addScaled, dotInto, f32, softmaxInPlace } from './vectors.ts';

interface AttentionParts {
  readonly q: Float32Array;
  readonly y: Float32Array;
  readonly keys: StoredRows;
  readonly values: StoredRows;
  readonly sinks?: Float32Array;
  readonly heads: number;
  readonly scale: number;
  /** The most rows that one query sees. */
  readonly reach: number;
}

/** Attention of one query head over a list of cache rows: what every kind of attention shares. */
export class Attender {
  /** The caller lists the rows here. */
  readonly seen: Int32Array;
  private readonly weights: Float32Array;
  private readonly parts: Required<Omit<AttentionParts, 'sinks'>>;
  private readonly sinks: Float32Array | undefined;

  constructor({ q, y, keys, values, sinks, heads, scale, reach }: AttentionParts) {
    this.parts = { q, y, keys, values, heads, scale: f32(scale), reach };
    this.sinks = sinks;
    this.seen = new Int32Array(reach);
    this.weights = new Float32Array(reach + 1);
  }

  /** Attends over the first `count` rows of `seen`. */
  attend(token: number, head: number, count: number): void {
    const { seen, weights, sinks } = this;
    const { q, y, keys, values, heads, scale } = this.parts;
    const { width } = keys;
    const at = (token * heads + head) * width;
    for (let i = 0; i < count; i++) {
      dotInto(weights, i, q, at, keys.values, keys.load(seen[i]), width);
      weights[i] *= scale;
    }
    if (sinks !== undefined) weights[count] = sinks[head];
    softmaxInPlace(weights, 0, sinks === undefined ? count : count + 1);
    y.fill(0, at, at + width);
    for (let i = 0; i < count; i++) addScaled(y, at, weights, i, values.values, values.load(seen[i]), width);
  }
}

/** How many positions the query at `position` sees, itself included. */
export function visibleCount(position: number, window: number): number {
  return window > 0 ? Math.min(window, position + 1) : position + 1;
}
