import type { FloatType } from '@opdiff/harness/dtype';
import type { OpParams } from '../../op-types.ts';
import { type CpuOperands, cpuKernel } from '../kernel.ts';
import { slotOf } from '../paging.ts';

/** Copies one head's new key and value to a row of their caches. */
function cacheWriter(
  operands: CpuOperands<'cache_k' | 'cache_v' | 'new_k' | 'new_v'>,
  { cache_type, head_dim }: { readonly cache_type: FloatType; readonly head_dim: number },
): (newRow: number, cacheRow: number) => void {
  const newKeys = operands.input('new_k', { width: head_dim });
  const newValues = operands.input('new_v', { width: head_dim });
  const keys = operands.rows('cache_k', cache_type, head_dim);
  const values = operands.rows('cache_v', cache_type, head_dim);
  return (newRow, cacheRow) => {
    keys.write(cacheRow, newKeys, newRow * head_dim);
    values.write(cacheRow, newValues, newRow * head_dim);
  };
}

export const kv_cache_append_head_major = cpuKernel<'kv_cache_append_head_major'>((operands, params) => {
  const { kv_heads, capacity, new_tokens } = params;
  const write = cacheWriter(operands, params);
  return () => {
    for (let head = 0; head < kv_heads; head++) {
      for (let t = 0; t < new_tokens; t++) write(head * new_tokens + t, head * capacity + params.cache_len + t);
    }
  };
});

export const kv_cache_append_token_major = cpuKernel<'kv_cache_append_token_major'>((operands, params) => {
  const { kv_heads, new_tokens } = params;
  const write = cacheWriter(operands, params);
  return () => {
    for (let row = 0; row < new_tokens * kv_heads; row++) write(row, params.cache_len * kv_heads + row);
  };
});

export const paged_kv_write = cpuKernel<'paged_kv_write'>((operands, params) => {
  const { kv_heads, new_tokens, block_size } = params;
  const write = cacheWriter(operands, params);
  const blockTable = operands.indices('block_table');
  return () => {
    for (let t = 0; t < new_tokens; t++) {
      const slot = slotOf(blockTable, block_size, params.cache_len + t);
      for (let head = 0; head < kv_heads; head++) write(t * kv_heads + head, slot * kv_heads + head);
    }
  };
});

export const cast = cpuKernel<'cast'>((operands, { from_type, to_type }) => {
  const x = operands.input('x', { type: from_type });
  const y = operands.output('y', { type: to_type });
  return () => y.set(x);
});

export const strided_copy = cpuKernel<'strided_copy'>((operands, params) => {
  const { outer, middle, inner, x_offset, x_outer, x_middle, x_inner, y_offset, y_outer, y_middle, y_inner } = params;
  const x = operands.stored('x');
  const y = operands.stored('y');
  return () => {
    for (let a = 0; a < outer; a++) {
      for (let b = 0; b < middle; b++) {
        const from = x_offset + a * x_outer + b * x_middle;
        const to = y_offset + a * y_outer + b * y_middle;
        for (let c = 0; c < inner; c++) y[to + c * y_inner] = x[from + c * x_inner];
      }
    }
  };
});

export const scatter_rows = cpuKernel<'scatter_rows'>((operands, { rows, cols, cache_type }) => {
  const x = operands.input('x');
  const targets = operands.indices('targets');
  const cache = operands.rows('cache', cache_type, cols);
  return () => {
    for (let row = 0; row < rows; row++) if (targets[row] >= 0) cache.write(targets[row], x, row * cols);
  };
});

type MapParams = OpParams<'position_map'>;

const MAPPINGS: Readonly<Record<MapParams['mapping'], (position: number, period: number, base: number) => number>> = {
  position: (position) => position,
  ring: (position, period, base) => base + (position % period),
  block_start: (position, period) => position - (position % period),
  closed_count: (position, period) => Math.floor((position + 1) / period),
  closed_entry: (position, period, base) => ((position + 1) % period === 0 ? base + Math.floor(position / period) : -1),
};

export const position_map = cpuKernel<'position_map'>((operands, params) => {
  const { tokens, period, base } = params;
  const map = MAPPINGS[params.mapping];
  const y = operands.indices('y');
  return () => {
    for (let t = 0; t < tokens; t++) y[t] = map(params.cache_len + t, period, base);
  };
});

export const index_list = cpuKernel<'index_list'>((operands, { tokens, window, ring, entries, rate, has_selected }) => {
  const positions = operands.indices('positions');
  const selected = has_selected ? operands.indices('selected') : undefined;
  const indices = operands.indices('indices');
  return () => {
    let slot = 0;
    for (let t = 0; t < tokens; t++) {
      const end = positions[t] + 1;
      for (let position = end - window; position < end; position++)
        indices[slot++] = position < 0 ? -1 : position % ring;
      const closed = Math.floor(end / rate);
      for (let e = 0; e < entries; e++) {
        const unselected = e < closed ? e : -1;
        const entry = selected === undefined ? unselected : selected[t * entries + e];
        indices[slot++] = entry < 0 ? -1 : ring + entry;
      }
    }
  };
});
