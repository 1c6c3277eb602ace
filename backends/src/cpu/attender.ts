import type { StoredRows } from './formats/rows.ts';
import { addScaled, dotInto, f32 } from './vectors.ts';

export interface AttentionParts {
  readonly q: Float32Array;
  readonly y: Float32Array;
  readonly lse?: Float32Array;
  readonly keys: StoredRows;
  readonly values: StoredRows;
  readonly kScale?: Float32Array;
  readonly vScale?: Float32Array;
  readonly sinks?: Float32Array;
  readonly mask?: StoredRows;
  readonly heads: number;
  readonly scale: number;
  readonly softcap?: number;
  /** The most rows that one query sees. */
  readonly reach: number;
}

/** Attention of one query head over a list of cache rows: what every kind of attention shares. */
export class Attender {
  /** The caller lists the rows here. */
  readonly seen: Int32Array;
  private readonly weights: Float32Array;
  private readonly parts: AttentionParts;

  constructor({ q, y, lse, keys, values, kScale, vScale, sinks, mask, heads, scale, softcap, reach }: AttentionParts) {
    // One shape of object for every caller keeps the loops optimized.
    this.parts = { q, y, lse, keys, values, kScale, vScale, sinks, mask, heads, scale: f32(scale), softcap, reach };
    this.seen = new Int32Array(reach);
    this.weights = new Float32Array(reach + 1);
  }

  /** Attends over the first `count` rows of `seen`. For a mask, they hold the positions from `first` on. */
  attend(token: number, head: number, count: number, first = 0): void {
    const { seen, weights } = this;
    const { y, values, vScale, sinks, heads } = this.parts;
    const { width } = values;
    const row = token * heads + head;
    this.score(row, count);
    this.adjust(token, count, first);
    if (sinks !== undefined) weights[count] = sinks[head];
    y.fill(0, row * width, (row + 1) * width);
    if (!this.normalize(row, sinks === undefined ? count : count + 1)) return;
    if (vScale !== undefined) for (let i = 0; i < count; i++) weights[i] *= vScale[0];
    for (let i = 0; i < count; i++) addScaled(y, row * width, weights, i, values.values, values.load(seen[i]), width);
  }

  private score(row: number, count: number): void {
    const { seen, weights } = this;
    const { q, keys, scale } = this.parts;
    for (let i = 0; i < count; i++) {
      dotInto(weights, i, q, row * keys.width, keys.values, keys.load(seen[i]), keys.width);
      weights[i] *= scale;
    }
  }

  private adjust(token: number, count: number, first: number): void {
    const { weights } = this;
    const { kScale, softcap, mask } = this.parts;
    if (kScale !== undefined) for (let i = 0; i < count; i++) weights[i] *= kScale[0];
    if (softcap !== undefined) {
      for (let i = 0; i < count; i++) weights[i] = f32(softcap) * f32(Math.tanh(f32(weights[i] / f32(softcap))));
    }
    if (mask === undefined) return;
    const start = mask.load(token) + first;
    for (let i = 0; i < count; i++) weights[i] += mask.values[start + i];
  }

  /** Turns scores into weights, and stores their log-sum-exp. False if none has any weight. */
  private normalize(row: number, count: number): boolean {
    const { weights } = this;
    const { lse } = this.parts;
    let top = -Infinity;
    for (let i = 0; i < count; i++) top = Math.max(top, weights[i]);
    if (lse !== undefined) lse[row] = top;
    if (top === -Infinity) return false;
    let total = 0;
    for (let i = 0; i < count; i++) {
      weights[i] = Math.exp(f32(weights[i] - top));
      total = f32(total + weights[i]);
    }
    for (let i = 0; i < count; i++) weights[i] /= total;
    if (lse !== undefined) lse[row] += f32(Math.log(total));
    return true;
  }
}
