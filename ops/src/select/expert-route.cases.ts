import type { EdgeCase } from '@opdiff/harness/spec';
import { each } from '../each.ts';
import { PICKS_SWEPT } from './expert-route.families.ts';
import type { RouteParams } from './expert-route.ts';

type Case = EdgeCase<RouteParams>;

function sweepOf(picks: number, routing: RouteParams['routing']): Case {
  const tokens = Math.ceil(picks / PICKS_SWEPT);
  return { why: 'every pick decides a weight', tokens, experts: picks + 3, picks, routing, input: 'sweep' };
}

function everyExpertOf(experts: number): Case {
  const tokens = Math.ceil(experts / PICKS_SWEPT);
  return { why: "every expert decides a softmax's total", tokens, experts, picks: 1, input: 'every_expert' };
}

const FOR_EVERY_ROUTER: Case[] = [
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

const BARE_SOFTMAX = { scoring: 'softmax', renormalize: false } as const;
const GROUPS = { tokens: 8, experts: 24, picks: 4, groups: 6, groups_kept: 2 };

/** Each sets only the conventions that it is about, so that it reaches every kernel that has them. */
const FOR_CONVENTIONS: Case[] = [
  ...each({
    why: 'other scores',
    tokens: 6,
    scoring: ['softmax', 'sigmoid'],
    input: ['uniform', 'large', 'masked', 'negative_bias'],
  }),
  ...each({ why: 'a lone score shows a wrong scale', route_scale: 1, scoring: ['softmax', 'sigmoid'], input: 'lone' }),
  { why: 'a lone score shows a wrong scale', route_scale: 2.5, scoring: 'sigmoid', input: 'lone' },
  { why: 'a maximum that starts at 0 leaves no total', scoring: 'softmax', input: 'negative' },
  { why: "Qwen3-MoE's router", tokens: 2, experts: 128, picks: 8, route_scale: 1, scoring: 'softmax', has_bias: false },
  ...each({ why: 'no bias', has_bias: false, input: ['uniform', 'ties'] }),
  { why: 'weights are the scores themselves', renormalize: false },
  { why: 'a lone pick shows a wrong scale', picks: 1, route_scale: 1, renormalize: false, input: 'sweep' },
  { why: 'the total is over all experts', ...BARE_SOFTMAX },
  ...[67, 261].map((experts) => ({ ...everyExpertOf(experts), ...BARE_SOFTMAX })),
  { ...everyExpertOf(1031), ...BARE_SOFTMAX, level: 'narrow' },
  { why: "LFM2-MoE's router", experts: 32, picks: 4, route_scale: 1, scoring: 'sigmoid', has_eps: true, eps: 1e-6 },
  ...each({ why: 'an eps that counts', picks: [1, 6], has_eps: true, eps: [0.25, 8] }),
  { why: 'an eps that must not count', renormalize: false, has_eps: true, eps: 0.25 },
  ...each({
    why: 'a few groups are kept',
    ...GROUPS,
    grouping: ['best_two', 'best'],
    input: ['uniform', 'negative_bias', 'masked_bias', 'ties'],
  }),
  { why: "a group's best two are equal", ...GROUPS, grouping: 'best_two', input: 'equal_leaders' },
  ...each({
    why: 'every expert of the kept groups is picked',
    ...GROUPS,
    experts: 12,
    grouping: ['best_two', 'best'],
  }),
  ...each({
    why: 'groups wider than a subgroup, each of which wins once',
    experts: 201,
    groups: 3,
    grouping: ['best_two', 'best'],
    input: 'last_groups',
  }),
  { why: "DeepSeek-V3's groups", experts: 256, picks: 8, groups: 8, groups_kept: 4, grouping: 'best_two' },
  { why: "DeepSeek-V2's groups", experts: 160, picks: 6, groups: 8, groups_kept: 3, grouping: 'best' },
];

export const expertRouteCases = [...FOR_EVERY_ROUTER, ...FOR_CONVENTIONS];
