import type { StoredRows } from '../formats/rows.ts';
import { cpuKernel } from '../kernel.ts';
import { slotOf } from '../paging.ts';
import { addScaled, dotInto, f32, softmaxInPlace } from '../vectors.ts';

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
class Attender {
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
function visibleCount(position: number, window: number): number {
  return window > 0 ? Math.min(window, position + 1) : position + 1;
}

export const attention = cpuKernel<'attention'>((operands, params) => {
  const { tokens, heads, kv_heads, head_dim, capacity, window, scale, cache_type } = params;
  const attender = new Attender({
    q: operands.input('q', { width: head_dim }),
    keys: operands.rows('cache_k', cache_type, head_dim),
    values: operands.rows('cache_v', cache_type, head_dim),
    sinks: params.has_sinks ? operands.input('sinks') : undefined,
    y: operands.output('y', { width: head_dim }),
    heads,
    scale,
    reach: capacity,
  });
  const [headStep, positionStep] = params.cache_layout === 'head_major' ? [capacity, 1] : [1, kv_heads];
  const groupSize = heads / kv_heads;
  return () => {
    for (let t = 0; t < tokens; t++) {
      const position = params.cache_len + t;
      const count = visibleCount(position, window);
      for (let head = 0; head < heads; head++) {
        const firstRow = Math.floor(head / groupSize) * headStep + (position + 1 - count) * positionStep;
        for (let i = 0; i < count; i++) attender.seen[i] = firstRow + i * positionStep;
        attender.attend(t, head, count);
      }
    }
  };
});

export const paged_attention = cpuKernel<'paged_attention'>((operands, params) => {
  const { tokens, heads, kv_heads, head_dim, block_size, table_len, window, scale, cache_type } = params;
  const blockTable = operands.indices('block_table');
  const attender = new Attender({
    keys: operands.rows('cache_k', cache_type, head_dim),
    values: operands.rows('cache_v', cache_type, head_dim),
    q: operands.input('q'),
    y: operands.output('y'),
    heads,
    scale,
    reach: table_len * block_size,
  });
  const groupSize = heads / kv_heads;
  return () => {
    for (let t = 0; t < tokens; t++) {
      const count = visibleCount(params.cache_len + t, window);
      const first = params.cache_len + t + 1 - count;
      for (let head = 0; head < heads; head++) {
        const kvHead = Math.floor(head / groupSize);
        for (let i = 0; i < count; i++)
          attender.seen[i] = slotOf(blockTable, block_size, first + i) * kv_heads + kvHead;
        attender.attend(t, head, count);
      }
    }
  };
});

export const sparse_attention = cpuKernel<'sparse_attention'>(
  (operands, { tokens, heads, head_dim, picks, scale, cache_type }) => {
    const kv = operands.rows('kv', cache_type, head_dim);
    const indices = operands.indices('indices');
    const attender = new Attender({
      q: operands.input('q', { width: head_dim }),
      keys: kv,
      values: kv,
      sinks: operands.input('sinks'),
      y: operands.output('y', { width: head_dim }),
      heads,
      scale,
      reach: picks,
    });
    return () => {
      for (let t = 0; t < tokens; t++) {
        let count = 0;
        for (let slot = t * picks; slot < (t + 1) * picks; slot++) {
          if (indices[slot] >= 0) attender.seen[count++] = indices[slot];
        }
        for (let head = 0; head < heads; head++) attender.attend(t, head, count);
      }
    };
  },
);
