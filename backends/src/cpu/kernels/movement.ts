import type { OpParams } from '../../op-types.ts';
import { cpuKernel, type OperandsOf } from '../kernel.ts';
import { slotOf } from '../paging.ts';

type Writer = (newRow: number, cacheRow: number) => void;
type Write = 'kv_cache_append_head_major';
type CacheParams = Pick<OpParams<Write>, 'cache_type' | 'head_dim'>;
type CacheOperands = Pick<OperandsOf<Write>, 'input' | 'rows'>;

function sideWriter(operands: CacheOperands, side: 'k' | 'v', { cache_type, head_dim }: CacheParams): Writer {
  const rows = operands.input(`new_${side}`, { width: head_dim });
  const cache = operands.rows(`cache_${side}`, cache_type, head_dim);
  if (!cache_type.startsWith('fp8')) return (newRow, cacheRow) => cache.write(cacheRow, rows, newRow * head_dim);
  const scale = operands.input(`${side}_scale`);
  const steps = new Float32Array(head_dim);
  return (newRow, cacheRow) => {
    for (let i = 0; i < head_dim; i++) steps[i] = rows[newRow * head_dim + i] / scale[0];
    cache.write(cacheRow, steps, 0);
  };
}

/** Stores one head's new key and value in a row of their caches. */
function cacheWriter(operands: CacheOperands, params: CacheParams): Writer {
  const [writeKey, writeValue] = [sideWriter(operands, 'k', params), sideWriter(operands, 'v', params)];
  return (newRow, cacheRow) => {
    writeKey(newRow, cacheRow);
    writeValue(newRow, cacheRow);
  };
}

// Without a ring, no position reaches the capacity.
export const kv_cache_append_head_major = cpuKernel<'kv_cache_append_head_major'>((operands, params) => {
  const { kv_heads, capacity, new_tokens } = params;
  const write = cacheWriter(operands, params);
  return () => {
    for (let t = 0; t < new_tokens; t++) {
      const slot = (params.cache_len + t) % capacity;
      for (let head = 0; head < kv_heads; head++) write(head * new_tokens + t, head * capacity + slot);
    }
  };
});

export const kv_cache_append_token_major = cpuKernel<'kv_cache_append_token_major'>((operands, params) => {
  const { kv_heads, capacity, new_tokens } = params;
  const write = cacheWriter(operands, params);
  return () => {
    for (let t = 0; t < new_tokens; t++) {
      const slot = (params.cache_len + t) % capacity;
      for (let head = 0; head < kv_heads; head++) write(t * kv_heads + head, slot * kv_heads + head);
    }
  };
});

export const paged_kv_write = cpuKernel<'paged_kv_write'>((operands, params) => {
  const { kv_heads, new_tokens, block_size, table_len, batched } = params;
  const write = cacheWriter(operands, params);
  const blockTable = operands.indices('block_table');
  const starts = batched ? operands.indices('seq_starts') : Int32Array.of(0, new_tokens);
  const lengths = batched ? operands.indices('cache_lens') : undefined;
  return () => {
    for (let seq = 0; seq + 1 < starts.length; seq++) {
      // The rows of the table lie end to end, so each sequence has a stretch of positions to itself.
      const first = seq * table_len * block_size + (lengths === undefined ? params.cache_len : lengths[seq]);
      for (let t = starts[seq]; t < starts[seq + 1]; t++) {
        const slot = slotOf(blockTable, block_size, first + t - starts[seq]);
        for (let head = 0; head < kv_heads; head++) write(t * kv_heads + head, slot * kv_heads + head);
      }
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
  const x = operands.input('x', { width: cols });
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
  const [selectedStep, step] = [(selected?.length ?? 0) / tokens, indices.length / tokens];
  return () => {
    for (let t = 0; t < tokens; t++) {
      let slot = t * step;
      const end = positions[t] + 1;
      for (let position = end - window; position < end; position++)
        indices[slot++] = position < 0 ? -1 : position % ring;
      const closed = Math.floor(end / rate);
      for (let e = 0; e < entries; e++) {
        const unselected = e < closed ? e : -1;
        const entry = selected === undefined ? unselected : selected[t * selectedStep + e];
        indices[slot++] = entry < 0 ? -1 : ring + entry;
      }
    }
  };
});
