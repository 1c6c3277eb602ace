import type { Arithmetic, ForOutputs, InputsOf, OperandTable, OutputsOf, ParamsOf, Tensor } from '@opdiff/harness/spec';
import { CONVENTIONS, choice, OpSpec, real, size, valuesOf } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { rowOf } from '../rows.ts';
import { largest, nearestChoice } from './choice.ts';
import { expertRouteFamilies, PICKS_SWEPT } from './expert-route.families.ts';
import { expertRouteFaults } from './expert-route.faults.ts';
import { route } from './routing.ts';

const params = {
  tokens: size('tokens', { default: 3, drawUpTo: 9, typical: [1] }),
  experts: size('experts to choose from', { default: 16, drawUpTo: 300, typical: [8, 64, 256] }),
  picks: size('experts for each token', {
    default: ({ experts }) => Math.min(experts, 6),
    drawUpTo: 10,
    typical: [2, 6, 8],
  }),
  route_scale: real('what the weights of a token add up to', { default: 1.5, draws: [1, 2.5, 0.3], range: 'positive' }),
  routing: choice('by score, or from a table of token ids', ['learned', 'hashed']),
  vocab: size('rows of the table', { default: 11, drawUpTo: 100, largest: 262_144 }),
  act_type: CONVENTIONS.act_type,
};
export type RouteParams = ParamsOf<typeof params>;

const isHashed = ({ routing }: RouteParams): boolean => routing === 'hashed';

const operands = {
  logits: { access: 'read', type: 'act_type', shape: ({ tokens, experts }) => ({ tokens, experts }) },
  bias: { access: 'read', type: 'f32', shape: ({ experts }) => ({ experts }), present: (p) => !isHashed(p) },
  table: { access: 'read', type: 'i32', shape: ({ vocab, picks }) => ({ vocab, picks }), present: isHashed },
  token_ids: { access: 'read', type: 'i32', shape: ({ tokens }) => ({ tokens }), present: isHashed },
  ids: { access: 'write', type: 'i32', shape: ({ tokens, picks }) => ({ tokens, picks }) },
  weights: { access: 'write', type: 'f32', shape: ({ tokens, picks }) => ({ tokens, picks }) },
} satisfies OperandTable<RouteParams>;
export type RouteOperands = typeof operands;
type Spec = OpSpec<typeof params, RouteOperands>;

/** Choosing takes picks · experts steps, so more picks than this come from a table. */
const MAX_PICKS_LEARNED = 2048;

function sweepOf(picks: number, routing: RouteParams['routing']): Spec['cases'][number] {
  const tokens = Math.ceil(picks / PICKS_SWEPT);
  return { why: 'every pick decides a weight', tokens, experts: picks + 3, picks, routing, input: 'sweep' };
}

export class ExpertRoute extends OpSpec<typeof params, RouteOperands> {
  readonly name = 'expert_route';
  readonly formula =
    's = √softplus(logits); ids = the picks largest of s + bias, in any order (hashed: table[token_ids[t]], in order); ' +
    'weights = route_scale · s[id] / (Σ s[ids] + 1e-20)';
  readonly bound =
    'the interval of each s, carried through the quotient; experts whose intervals of s + bias overlap may win either way';
  readonly params = params;
  readonly operands = operands;

  readonly families = expertRouteFamilies;

  readonly cases: Spec['cases'] = [
    { why: 'one expert takes all', tokens: 1, experts: 1, picks: 1 },
    { why: 'one pick', tokens: 9, experts: 5, picks: 1 },
    { why: 'every expert is picked', experts: 7, picks: 7 },
    ...each({ why: 'around a tile', tokens: 16, experts: [31, 33, 65], picks: 8 }),
    { why: "DeepSeek-V4's router, decoding", tokens: 1, experts: 256, picks: 6 },
    { why: 'more experts than threads', tokens: 8, experts: 384, picks: 8 },
    { why: 'another scale', route_scale: 2.5 },
    { why: 'a best score that starts at 0 never changes', input: 'negative_bias' },
    { why: 'equal scores are distinct experts', tokens: 6, input: 'ties' },
    { why: 'exponentials overflow', tokens: 6, input: 'large' },
    { why: 'scores underflow', experts: 8, picks: 6, input: 'vanishing' },
    ...each({
      why: 'no starting value or mark for "taken" is below every score',
      input: ['masked', 'masked_bias', 'lowest_bias', 'all_masked', 'far_below', 'largest'],
    }),
    { why: 'a lone pick shows a wrong scale', picks: 1, input: 'sweep' },
    ...[8, 67].map((picks) => sweepOf(picks, 'learned')),
    { ...sweepOf(8, 'hashed'), poison: 'nan' },
    ...[261, 1031].map((picks) => ({ ...sweepOf(picks, 'hashed'), level: 'narrow' as const })),
    { why: 'a table', tokens: 5, routing: 'hashed' },
    { why: 'a table that repeats experts', tokens: 5, experts: 3, picks: 3, routing: 'hashed', route_scale: 1 },
    { why: 'a table and large logits', routing: 'hashed', input: 'large' },
    { why: 'token ids past 16 bits', tokens: 2, picks: 2, vocab: 70001, routing: 'hashed' },
    { why: 'more tokens than workgroups', tokens: 65537, experts: 2, picks: 1, level: 'full' },
    { why: "DeepSeek-V4's table", tokens: 64, experts: 256, vocab: 129280, routing: 'hashed', level: 'full' },
  ];

  override readonly faults = expertRouteFaults;

  override readonly workload: Spec['workload'] = { shapes: [{ tokens: PROMPT, experts: 256, picks: 6 }] };

  override honestVariants = async () => (await import('./expert-route.honest.ts')).expertRouteVariants;

  override problem({ experts, picks }: RouteParams): string | undefined {
    return picks > experts ? `picks (${picks}) must not exceed experts (${experts})` : undefined;
  }

  override repair({ experts, picks }: RouteParams): Partial<RouteParams> {
    return picks > experts ? { experts: picks } : {};
  }

  override alongside(size: string, value: number): Partial<RouteParams> {
    if (size === 'tokens') return { experts: 3, picks: 2 };
    if (size === 'experts') return { input: 'sweep' };
    if (size === 'vocab') return { routing: 'hashed', input: 'sweep' };
    return { experts: value + 3, routing: value > MAX_PICKS_LEARNED ? 'hashed' : 'learned', input: 'sweep' };
  }

  override work(p: RouteParams): number {
    return p.tokens * p.experts * (isHashed(p) ? 1 : p.picks);
  }

  reference(inputs: InputsOf<RouteOperands>, p: RouteParams, arithmetic: Arithmetic): OutputsOf<RouteOperands> {
    return route(inputs, p, arithmetic, (ranking) => largest(ranking.scores, p.picks, 'lowest'));
  }

  override nearestAnswer(
    got: ForOutputs<RouteOperands, Tensor>,
    inputs: InputsOf<RouteOperands>,
    p: RouteParams,
    arithmetic: Arithmetic,
  ): OutputsOf<RouteOperands> {
    const ids = valuesOf(got.ids);
    return route(inputs, p, arithmetic, (ranking, token) => nearestChoice([...rowOf(ids, token, p.picks)], ranking));
  }
}

export const EXPERT_ROUTE = new ExpertRoute();
