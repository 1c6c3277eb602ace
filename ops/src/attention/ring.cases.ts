import type { EdgeCase } from '@opdiff/harness/spec';
import { each } from '../each.ts';
import { DECODE, probing, THIN } from './causal.cases.ts';
import type { CausalParams } from './causal.ts';

export type RingParams = CausalParams & { readonly capacity: number; readonly ring: boolean };

const CASES: EdgeCase<RingParams>[] = [
  {
    why: 'a window across the end of the ring',
    heads: 4,
    kv_heads: 2,
    head_dim: 8,
    capacity: 13,
    cache_len: 28,
    window: 7,
  },
  ...each({
    why: 'a ring as long as the window, around its first lap',
    ...DECODE,
    capacity: 16,
    window: 16,
    cache_len: [14, 15, 16],
  }),
  {
    why: 'the queries themselves wrap, and need every row',
    ...THIN,
    tokens: 19,
    capacity: 40,
    cache_len: 70,
    window: 22,
  },
  ...each({
    why: 'rows of earlier laps must not matter',
    ...THIN,
    tokens: [1, 3],
    capacity: 100,
    cache_len: 330,
    window: 70,
    input: 'behind_window',
    poison: 'nan',
  }),
  {
    why: 'a ring of more than 4,096 rows',
    ...DECODE,
    heads: 1,
    head_dim: 4,
    capacity: 4140,
    cache_len: 9000,
    window: 4133,
  },
  { why: 'positions past 65,535', ...DECODE, capacity: 24, cache_len: 70_001, window: 20, input: 'marked' },
  {
    why: 'exact scores pin the scale',
    level: 'narrow',
    ...probing('exact_scores', 30, 1, 8, 8),
    scale: 0.25,
    window: 2,
  },
  ...[probing('sweep', 2300, 1, 130, 16), probing('sweep', 2300, 131, 1, 16)].map((sizes) => ({
    why: 'every row of a long ring decides an output',
    level: 'narrow' as const,
    ...sizes,
    capacity: 1200,
    window: 1031,
  })),
];

export const RING_CASES = CASES.map((row) => ({ ...row, ring: true }));
