/** The moves as a fragment shader makes them: each output element finds its own source, and narrowing truncates. */
import { type FloatType, FORMATS, type Tensor, ulp, type VariantFor, valuesOf } from '@opdiff/harness/spec';
import type { Cast } from './cast.ts';
import type { IndexList } from './index-list.ts';
import type { PositionMap } from './position-map.ts';
import type { ScatterRows } from './scatter-rows.ts';
import type { StridedCopy } from './strided-copy.ts';

export function towardZero(dtype: FloatType, tensor: Tensor): Float64Array {
  return valuesOf(tensor).map((value) => {
    if (!Number.isFinite(value)) return value;
    const step = ulp(dtype, value);
    return Math.sign(value) * Math.min(Math.floor(Math.abs(value) / step) * step, FORMATS[dtype].largest);
  });
}

/** Each row of `target` is the row of `source` that `sourceOf` gives, or stays as it is if that is below 0. */
export function gatherRows(target: Tensor, source: Float64Array, sourceOf: (row: number) => number): Float64Array {
  const length = target.shape.at(-1) ?? 1;
  return valuesOf(target).map((old, index) => {
    const row = sourceOf(Math.floor(index / length));
    return row < 0 ? old : source[row * length + (index % length)];
  });
}

const name = 'gathered';

export const scatter: VariantFor<ScatterRows> = {
  name,
  compute: ({ x, targets, cache }, { cache_type }) => ({
    cache: gatherRows(cache, towardZero(cache_type, x), (row) => targets.data.indexOf(row)),
  }),
};

export const cast: VariantFor<Cast> = {
  name: 'truncating',
  compute: ({ x }, { to_type }) => ({ y: towardZero(to_type, x) }),
};

export const strided: VariantFor<StridedCopy> = {
  name,
  compute(inputs, params) {
    const x = valuesOf(inputs.x);
    const y = valuesOf(inputs.y).map((old, index) => {
      let rest = index - params.y_offset;
      let source = params.x_offset;
      for (const axis of ['outer', 'middle', 'inner'] as const) {
        const steps = Math.floor(rest / params[`y_${axis}`]);
        if (steps < 0 || steps >= params[axis]) return old;
        rest -= steps * params[`y_${axis}`];
        source += steps * params[`x_${axis}`];
      }
      return rest === 0 ? x[source] : old;
    });
    return { y };
  },
};

export const positions: VariantFor<PositionMap> = {
  name: 'counted',
  compute(_, { tokens, cache_len, mapping, period, base }) {
    let block = Math.floor(cache_len / period);
    let phase = cache_len - block * period;
    const y = Array.from({ length: tokens }, () => {
      const closes = phase === period - 1;
      const mapped = {
        position: block * period + phase,
        ring: base + phase,
        block_start: block * period,
        closed_count: closes ? block + 1 : block,
        closed_entry: closes ? base + block : -1,
      };
      [block, phase] = closes ? [block + 1, 0] : [block, phase + 1];
      return mapped[mapping];
    });
    return { y };
  },
};

export const indexList: VariantFor<IndexList> = {
  name,
  compute({ positions, selected }, { tokens, window, ring, entries, rate }) {
    const indices = Array.from({ length: tokens * (window + entries) }, (_, index) => {
      const token = Math.floor(index / (window + entries));
      const seen = positions.data[token] + 1;
      // Window slots are those below 0.
      const slot = (index % (window + entries)) - window;
      if (slot < 0) return seen + slot < 0 ? -1 : (seen + slot) % ring;
      if (selected === undefined) return (slot + 1) * rate <= seen ? ring + slot : -1;
      const entry = selected.data[token * entries + slot];
      return entry < 0 ? -1 : ring + entry;
    });
    return { indices };
  },
};
