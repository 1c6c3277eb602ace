import { isByteFloat } from '@opdiff/harness/dtype';
import type { OpParams } from '../../op-types.ts';
import { Attender, type AttentionParts } from '../attender.ts';
import { cpuKernel, type OperandsOf } from '../kernel.ts';
import { slotOf } from '../paging.ts';

type Params = OpParams<'attention'> | OpParams<'paged_attention'>;
type Operands = OperandsOf<'attention'> | OperandsOf<'paged_attention'>;

function partsOf(operands: Operands, params: Params): Omit<AttentionParts, 'reach'> {
  const { tokens, heads, head_dim, value_dim, cache_len, cache_type, scale } = params;
  const hasScales = isByteFloat(cache_type);
  return {
    q: operands.input('q', { width: head_dim }),
    keys: operands.rows('cache_k', cache_type, head_dim),
    values: operands.rows('cache_v', cache_type, value_dim),
    kScale: hasScales ? operands.input('k_scale') : undefined,
    vScale: hasScales ? operands.input('v_scale') : undefined,
    mask: params.has_mask ? operands.rows('mask', 'f32', cache_len + tokens) : undefined,
    y: operands.output('y', { width: value_dim }),
    lse: params.has_lse ? operands.output('lse', { width: heads }) : undefined,
    heads,
    scale,
    softcap: params.has_softcap ? params.softcap : undefined,
  };
}

/** The first position that a query sees, if the last is just before `end`. */
function firstSeen(end: number, window: number): number {
  return window > 0 ? Math.max(end - window, 0) : 0;
}

export const attention = cpuKernel<'attention'>((operands, params) => {
  const { tokens, heads, kv_heads, capacity, window, causal } = params;
  const sinks = params.has_sinks ? operands.input('sinks') : undefined;
  const attender = new Attender({ ...partsOf(operands, params), sinks, reach: capacity });
  const [headStep, positionStep] = params.cache_layout === 'head_major' ? [capacity, 1] : [1, kv_heads];
  const groupSize = heads / kv_heads;
  return () => {
    for (let t = 0; t < tokens; t++) {
      const end = params.cache_len + (causal ? t + 1 : tokens);
      const first = firstSeen(end, window);
      for (let head = 0; head < heads; head++) {
        const headStart = Math.floor(head / groupSize) * headStep;
        // Only a ring gets as far as wrapping.
        for (let i = 0, row = first % capacity; i < end - first; i++, row = row + 1 === capacity ? 0 : row + 1)
          attender.seen[i] = headStart + row * positionStep;
        attender.attend(t, head, end - first, first);
      }
    }
  };
});

export const paged_attention = cpuKernel<'paged_attention'>((operands, params) => {
  const { tokens, heads, kv_heads, block_size, table_len, window, causal, batched } = params;
  const blockTable = operands.indices('block_table');
  const starts = batched ? operands.indices('seq_starts') : Int32Array.of(0, tokens);
  const pasts = batched ? operands.indices('cache_lens') : undefined;
  const reach = table_len * block_size;
  const attender = new Attender({ ...partsOf(operands, params), reach });
  const groupSize = heads / kv_heads;
  const attendToken = (t: number, seq: number): void => {
    const end = (pasts ? pasts[seq] : params.cache_len) + (causal ? t + 1 : starts[seq + 1]) - starts[seq];
    const first = firstSeen(end, window);
    for (let head = 0; head < heads; head++) {
      const kvHead = Math.floor(head / groupSize);
      for (let i = 0; i < end - first; i++)
        attender.seen[i] = slotOf(blockTable, block_size, seq * reach + first + i) * kv_heads + kvHead;
      attender.attend(t, head, end - first, first);
    }
  };
  return () => {
    for (let seq = 0; seq + 1 < starts.length; seq++) {
      for (let t = starts[seq]; t < starts[seq + 1]; t++) attendToken(t, seq);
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
