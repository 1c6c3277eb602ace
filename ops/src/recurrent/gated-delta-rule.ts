import type { Arithmetic, InputsOf, OperandTable, OutputsOf, ParamsOf } from '@opdiff/harness/spec';
import { CONVENTIONS, choice, flushRadius, OpSpec, real, roundUp, size, U, valuesOf } from '@opdiff/harness/spec';
import { QWEN_DELTA_HEADS } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { PER_SEQUENCE, paddingOf, SEQ_STARTS, sequenceCases } from '../sequences.ts';
import { boundHead, storageFlushBelow } from './delta-radius.ts';
import { headsOf, joined } from './delta-recurrence.ts';
import { deltaRuleFamilies, KEYS_SWEPT } from './gated-delta-rule.families.ts';
import { deltaRuleFaults } from './gated-delta-rule.faults.ts';
import { POOL_FORMULA, POOL_PARAMS, poolProblem, poolRepair, slotAxis } from './state-pool.ts';

const params = {
  tokens: size('tokens, in order', { default: 3, drawUpTo: 70, typical: [1] }),
  key_heads: size('heads of q and k', { default: 2, drawUpTo: 3 }),
  value_heads: size('heads of v; a multiple of key_heads', { default: ({ key_heads }) => 2 * key_heads, drawUpTo: 6 }),
  key_dim: size('elements in a head of q and k', { default: 8, drawUpTo: 40, typical: [64, 128] }),
  value_dim: size('elements in a head of v', { default: 6, drawUpTo: 40, typical: [64, 128] }),
  head_order: choice('value head h reads key head ⌊h / ratio⌋ (safetensors) or h % key_heads (GGUF)', [
    'grouped',
    'tiled',
  ]),
  scale: real('multiplies the output', {
    default: ({ key_dim }) => 1 / Math.sqrt(key_dim),
    draws: [1, 0.3],
    range: 'positive',
  }),
  act_type: CONVENTIONS.act_type,
  strided: CONVENTIONS.strided,
  ...POOL_PARAMS,
};
export type DeltaParams = ParamsOf<typeof params>;

type Sizes = Pick<DeltaParams, 'tokens' | 'key_heads' | 'value_heads' | 'key_dim' | 'value_dim'>;
type Shape = Record<string, number>;
const keys = ({ tokens, key_heads, key_dim }: DeltaParams): Shape => ({ tokens, key_heads, key_dim });
const values = ({ tokens, value_heads, value_dim }: DeltaParams): Shape => ({ tokens, value_heads, value_dim });
const gates = ({ tokens, value_heads }: DeltaParams): Shape => ({ tokens, value_heads });

const operands = {
  q: { access: 'read', type: 'act_type', shape: keys, padded: true },
  k: { access: 'read', type: 'act_type', shape: keys, padded: true },
  v: { access: 'read', type: 'act_type', shape: values, padded: true },
  log_decay: { access: 'read', type: 'f32', shape: gates, padded: true },
  beta: { access: 'read', type: 'f32', shape: gates, padded: true },
  state: {
    access: 'update',
    type: 'f32',
    shape: (p) => ({ ...slotAxis(p), value_heads: p.value_heads, key_dim: p.key_dim, value_dim: p.value_dim }),
    padded: true,
  },
  seq_starts: SEQ_STARTS,
  state_slots: PER_SEQUENCE,
  has_state: PER_SEQUENCE,
  y: { access: 'write', type: 'act_type', shape: values, padded: true },
} satisfies OperandTable<DeltaParams>;
export type DeltaOperands = typeof operands;
type Spec = OpSpec<typeof params, DeltaOperands>;

const THIN = { key_heads: 1, value_heads: 1, key_dim: 3, value_dim: 2 };

function sweepOf(key_dim: number): Spec['cases'][number] {
  const sizes = { ...THIN, tokens: Math.ceil(key_dim / KEYS_SWEPT), key_dim, value_dim: 1 };
  return { why: 'every element of a key decides an output', ...sizes, scale: 1, input: 'sweep' };
}

export function headsProblem({ key_heads, value_heads }: Sizes): string | undefined {
  return value_heads % key_heads === 0 ? undefined : `value_heads must be a multiple of key_heads (${key_heads})`;
}

export class GatedDeltaRule extends OpSpec<typeof params, DeltaOperands> {
  readonly name = 'gated_delta_rule';
  readonly formula =
    `for each token and value head: S = exp(log_decay)·S; δ = beta·(v − Sᵀk); S += k·δᵀ; y = scale·Sᵀq. ${POOL_FORMULA}`;
  readonly bound =
    'four times the RMS deviation of eight float64 runs in which every stage moves by its own radius, ' +
    'plus the error of the terms that a chunked kernel adds up; that of f32 where all intermediates are small integers';
  readonly params = params;
  readonly operands = operands;

  readonly families = deltaRuleFamilies;

  readonly cases: Spec['cases'] = [
    { why: 'the smallest state', tokens: 2, key_heads: 1, value_heads: 1, key_dim: 1, value_dim: 1 },
    ...each({ why: 'a few tokens on a random state', tokens: [1, 2, 5] }),
    { why: 'the start of a sequence', tokens: 4, input: 'fresh' },
    { why: 'a square state hides no transposition', key_dim: 5, value_dim: 5 },
    { why: 'values wider than keys', key_dim: 3, value_dim: 33 },
    ...(['grouped', 'tiled'] as const).flatMap((head_order) => [
      { why: 'three value heads for a key head', key_heads: 2, value_heads: 6, head_order },
      { why: 'seven value heads for a key head', tokens: 1, key_heads: 3, value_heads: 21, key_dim: 4, head_order },
    ]),
    { why: 'as many value heads as key heads', key_heads: 3, value_heads: 3 },
    { why: 'another scale', scale: 0.3 },
    ...each({ why: 'around a chunk', tokens: [15, 17, 63, 64, 65], ...THIN, input: 'slow_decay' }),
    { why: 'three chunks of several heads', tokens: 130, input: 'slow_decay' },
    { why: 'exp(a)·exp(−b) overflows within a chunk', tokens: 40, ...THIN, input: 'fast_decay' },
    { why: 'each token overwrites the last', tokens: 70, ...THIN, input: 'one_key' },
    { why: 'every write can be read back', tokens: 70, key_heads: 1, input: 'lookup' },
    { why: 'tokens that write nothing', tokens: 9, input: 'gates_at_limits' },
    ...[8, 64, 128].map((key_dim) => sweepOf(key_dim)),
    ...[261, 1031].map((key_dim) => ({ ...sweepOf(key_dim), level: 'narrow' as const })),
    { ...sweepOf(4133), why: 'the end of a long key counts', tokens: 8, level: 'narrow' },
    { ...sweepOf(64), why: 'a decode step that rounds nothing', tokens: 1, value_dim: 5 },
    ...each({ why: 'a lone term shows a wrong scale', tokens: [1, 5], input: 'lone' }),
    { why: 'a lone term shows a wrong scale', key_dim: 16, input: 'lone' },
    { why: 'every token decides an output', ...THIN, tokens: 4133, input: 'relay', level: 'narrow' },
    { why: 'every token decides an output', ...THIN, tokens: 261, input: 'relay' },
    { why: 'a steep decay shows a wrong rate', tokens: 1, input: 'fading' },
    { why: 'a floor under the decay must not be there', tokens: 1, input: 'vanishing', level: 'narrow' },
    { why: 'large values', tokens: 6, input: 'outliers' },
    { why: 'heads past a tile', tokens: 2, key_heads: 1, value_heads: 1, key_dim: 65, value_dim: 67 },
    { why: 'values wider than a workgroup', tokens: 2, key_heads: 1, key_dim: 4, value_dim: 257 },
    { why: "Qwen3.5's head size, decoding", tokens: 1, key_heads: 1, key_dim: 128, value_dim: 128 },
    { why: "Qwen3.5's head size", tokens: 5, key_heads: 1, value_heads: 1, key_dim: 128, value_dim: 128 },
    { why: 'over 1,000 rounds', tokens: 1025, key_heads: 1, value_heads: 1, key_dim: 4, value_dim: 3 },
    ...sequenceCases(200).map((row) => ({ ...row, ...THIN, value_heads: 2, input: 'slow_decay' })),
    ...each({
      why: 'a later sequence of a whole chunk, and of one token more',
      batched: true,
      tokens: [67, 68],
      ...THIN,
    }),
    { why: 'Qwen3.5-0.8B', tokens: 8, ...QWEN_DELTA_HEADS, level: 'full' },
    {
      why: 'Qwen3.5-9B from GGUF',
      tokens: 1,
      key_heads: 16,
      key_dim: 128,
      value_dim: 128,
      head_order: 'tiled',
      level: 'full',
    },
    { ...sweepOf(4133), level: 'full' },
    { why: 'a long prompt', tokens: 512, key_heads: 1, value_heads: 1, key_dim: 128, value_dim: 128, level: 'full' },
  ];

  override readonly faults = deltaRuleFaults;

  override readonly workload: Spec['workload'] = {
    shapes: [{ tokens: 1, ...QWEN_DELTA_HEADS }],
    // For each element of the state: the decay, and a product and a sum for each of the recall, the update and the output.
    flops: ({ tokens, value_heads, key_dim, value_dim }) => 7 * tokens * value_heads * key_dim * value_dim,
  };

  override honestVariants = async () => (await import('./gated-delta-rule.honest.ts')).deltaRuleVariants;

  override unjudgedFrom = paddingOf('y');

  override problem(p: DeltaParams): string | undefined {
    return headsProblem(p) ?? poolProblem(p);
  }

  override repair(p: DeltaParams): Partial<DeltaParams> {
    return { ...poolRepair(p), ...(headsProblem(p) && { value_heads: roundUp(p.value_heads, p.key_heads) }) };
  }

  /** Four products for each element of the state and each token, in nine runs. */
  override work({ tokens, value_heads, key_dim, value_dim }: Sizes): number {
    return 36 * tokens * value_heads * key_dim * value_dim;
  }

  reference(inputs: InputsOf<DeltaOperands>, p: DeltaParams, arithmetic: Arithmetic): OutputsOf<DeltaOperands> {
    const heads = headsOf(inputs, p);
    const bounds = heads.map(({ initial, tokens }) => boundHead(initial, tokens, p.scale, arithmetic));
    const [values, radii] = [bounds.map(({ value }) => value), bounds.map(({ radius }) => radius)];
    const before = valuesOf(inputs.state);
    const value = joined(heads, values, before, p);
    const radius = joined(heads, radii, new Float64Array(before.length), p);
    const yRadius = value.y.map((y, i) => {
      // The scale is rounded, and so is the product with it.
      const error = radius.y[i] + 4 * U * Math.abs(y);
      return error + flushRadius(y, storageFlushBelow(arithmetic), error);
    });
    return { y: { value: value.y, radius: yRadius }, state: { value: value.state, radius: radius.state } };
  }
}

export const GATED_DELTA_RULE = new GatedDeltaRule();
