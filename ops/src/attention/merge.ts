import type { FormulaCase, FormulaFault, FormulaInputs, FormulaParams, VariantFor } from '@opdiff/harness/spec';
import { CONVENTIONS, convention, FormulaSpec, size } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { HEAD_DIM } from './attend.ts';
import { MERGE_FAMILIES } from './merge.families.ts';
import { MERGE_FAULTS } from './merge.faults.ts';
import { type Merged, merged } from './merge.formula.ts';

export class MergeAttention extends FormulaSpec {
  readonly name = 'merge_attention';
  readonly params = {
    parts: size('partial results, each over keys of its own', { default: 2, drawUpTo: 40, typical: [2, 8] }),
    tokens: size('queries', { default: 3, drawUpTo: 10, typical: [1] }),
    heads: size('heads', { default: 2, drawUpTo: 8 }),
    head_dim: HEAD_DIM,
    has_lse: convention('the merged log-sum-exp is a second output', [true, false]),
    lse_base: convention('the base of the logarithms in part_lse and lse', ['e', 'two']),
    act_type: CONVENTIONS.act_type,
    strided: CONVENTIONS.strided,
  };
  readonly inputs = {
    part_y: ['parts', 'tokens', 'heads', 'head_dim'],
    part_lse: { shape: ['parts', 'tokens', 'heads'], type: 'f32' },
  } as const;
  override readonly outputTypes = { lse: 'f32' } as const;
  override readonly formula = [
    'for each token and head: lse = ln Σ exp(part_lse[p]); y = Σ exp(part_lse[p] − lse)·part_y[p], over the parts p',
    'a part whose part_lse is −∞ is empty: it counts for nothing, whatever its part_y holds. If all are empty, y = 0 and lse = −∞',
    'with lse_base=two: log₂ and 2ˣ take the place of ln and exp',
  ].join('\n');

  compute(inputs: FormulaInputs<MergeAttention>, params: FormulaParams<MergeAttention>): Merged {
    return merged(inputs, params);
  }

  override readonly derives = ['variants'] as const;
  override readonly workload = { shapes: [{ parts: 8, tokens: PROMPT, heads: 16, head_dim: 128 }] };

  override async honestVariants(): Promise<readonly VariantFor<MergeAttention>[]> {
    return (await import('./merge.honest.ts')).VARIANTS;
  }

  /** One part among thousands would move no output of random inputs. */
  override alongside(name: string): { input?: string } {
    return name === 'parts' ? { input: 'sweep' } : {};
  }

  override readonly families = MERGE_FAMILIES;

  override readonly cases: FormulaCase<MergeAttention>[] = [
    { why: 'one element', parts: 1, tokens: 1, heads: 1, head_dim: 1 },
    ...each({ why: 'parts around a tile', parts: [1, 3, 8, 31, 33, 65], tokens: 1, head_dim: 8 }),
    ...each({ why: 'head sizes', tokens: 2, head_dim: [3, 33, 80, 128, 257, 512] }),
    { why: 'equal sizes hide swapped axes from the shapes', parts: 4, tokens: 4, heads: 4, head_dim: 4 },
    { why: 'tokens past a tile', tokens: 33, heads: 3, head_dim: 4 },
    ...each({ why: 'empty parts, and heads with no other', parts: [2, 35], head_dim: 8, input: 'empty' }),
    { why: 'an empty part holds NaN', parts: 3, input: 'empty', poison: 'nan' },
    ...each({ why: 'the maximum must be taken off', parts: 3, head_dim: 8, input: ['high', 'low', 'spread'] }),
    ...each({ why: 'no finite number stands for −∞', parts: 3, head_dim: 8, input: ['below_masks', 'far_below'] }),
    { why: 'one part has all the weight', parts: 5, input: 'lone' },
    { why: 'a wrong scale of the logarithms shows', tokens: 7, input: 'exact_scores' },
    { why: 'every part decides an output', parts: 67, tokens: 5, head_dim: 4, input: 'sweep' },
    { why: 'the same for many parts', level: 'narrow', parts: 391, tokens: 7, heads: 7, head_dim: 4, input: 'sweep' },
    { why: 'logarithms to base 2', parts: 3, lse_base: 'two' },
    { why: 'empty parts in base 2', parts: 3, head_dim: 8, lse_base: 'two', input: 'empty' },
    { why: 'a wrong base shows in 16 bits', tokens: 7, head_dim: 8, lse_base: 'two', input: 'exact_scores' },
    { why: 'a prompt in two parts', level: 'full', tokens: 1025, heads: 16, head_dim: 128, input: 'empty' },
  ];

  override readonly faults: FormulaFault<MergeAttention>[] = MERGE_FAULTS;
}

export const MERGE_ATTENTION = new MergeAttention();
