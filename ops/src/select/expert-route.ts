import type { Arithmetic, ForOutputs, InputsOf, OperandTable, OutputsOf, ParamsOf, Tensor } from '@opdiff/harness/spec';
import { CONVENTIONS, choice, convention, OpSpec, real, size } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { expertRouteCases } from './expert-route.cases.ts';
import { expertRouteFamilies } from './expert-route.families.ts';
import { expertRouteFaults } from './expert-route.faults.ts';
import { SCORINGS } from './expert-scores.ts';
import { rightChooser, route } from './routing.ts';

const IN_GROUPS = { added: true, when: { grouping: ['best_two', 'best'] } } as const;

const params = {
  tokens: size('tokens', { default: 3, drawUpTo: 9, typical: [1] }),
  experts: size('experts to choose from', { default: 16, drawUpTo: 300, typical: [8, 64, 256] }),
  picks: size('experts for each token', {
    default: ({ experts }) => Math.min(experts, 6),
    drawUpTo: 10,
    typical: [2, 6, 8],
  }),
  route_scale: real('multiplies the weights', { default: 1.5, draws: [1, 2.5, 0.3], range: 'positive' }),
  routing: choice('by score, or from a table of token ids', ['learned', 'hashed']),
  vocab: size('rows of the table', { default: 11, drawUpTo: 100, largest: 262_144 }),
  scoring: convention('the scores: √softplus, softmax over all experts, or σ', SCORINGS),
  has_bias: convention('a bias is added to the scores, for choosing only', [true, false]),
  renormalize: convention('the chosen scores are divided by their sum plus eps', [true, false]),
  has_eps: convention('eps may be other than 1e-20, which also serves for a router that has none', [false, true]),
  eps: real('added to the sum of the chosen scores', {
    default: 1e-20,
    draws: [1e-6, 0.25],
    range: 'positive',
    when: 'has_eps',
  }),
  grouping: convention(
    "only the best groups are chosen from. A group's score is the sum of its best two s + bias, or its best one",
    ['none', 'best_two', 'best'],
  ),
  groups: size('equal groups of neighbouring experts', { default: 1, drawUpTo: 16, typical: [8], ...IN_GROUPS }),
  groups_kept: size('groups to choose from', { default: 1, drawUpTo: 5, typical: [3, 4], ...IN_GROUPS }),
  act_type: CONVENTIONS.act_type,
  strided: CONVENTIONS.strided,
};
export type RouteParams = ParamsOf<typeof params>;

const isHashed = ({ routing }: RouteParams): boolean => routing === 'hashed';

const operands = {
  logits: { access: 'read', type: 'act_type', shape: ({ tokens, experts }) => ({ tokens, experts }), padded: true },
  bias: {
    access: 'read',
    type: 'f32',
    shape: ({ experts }) => ({ experts }),
    present: (p) => p.has_bias && !isHashed(p),
  },
  table: { access: 'read', type: 'i32', shape: ({ vocab, picks }) => ({ vocab, picks }), present: isHashed },
  token_ids: { access: 'read', type: 'i32', shape: ({ tokens }) => ({ tokens }), present: isHashed },
  ids: { access: 'write', type: 'i32', shape: ({ tokens, picks }) => ({ tokens, picks }) },
  weights: { access: 'write', type: 'f32', shape: ({ tokens, picks }) => ({ tokens, picks }) },
} satisfies OperandTable<RouteParams>;
export type RouteOperands = typeof operands;
type Spec = OpSpec<typeof params, RouteOperands>;

/** Choosing takes picks · experts steps, so more picks than this come from a table. */
const MAX_PICKS_LEARNED = 2048;

/**
 * A case with a table becomes one of learned routing for the routers that have none, if it has no more picks than
 * this.
 */
const MAX_PICKS_REPAIRED = 512;

const takesTable = (p: RouteParams): boolean => p.scoring === 'sqrt_softplus' && p.grouping === 'none';

function groupsProblem({ experts, picks, grouping, groups, groups_kept }: RouteParams): string | undefined {
  const size = experts / groups;
  if (!Number.isInteger(size)) return `experts (${experts}) must be a multiple of groups (${groups})`;
  if (groups_kept > groups) return `groups_kept (${groups_kept}) must not exceed groups (${groups})`;
  if (grouping === 'best_two' && size < 2) return 'grouping=best_two needs 2 experts or more in a group: add experts';
  const left = size * groups_kept;
  return picks > left ? `picks (${picks}) must not exceed the ${left} experts of the groups that are kept` : undefined;
}

export class ExpertRoute extends OpSpec<typeof params, RouteOperands> {
  readonly name = 'expert_route';
  readonly formula =
    's = scoring(logits); ids = the picks largest of s + bias within the groups_kept best groups, in any order ' +
    '(hashed: table[token_ids[t]], in order); weights = route_scale · s[id], over Σ s[ids] + eps if renormalize';
  readonly bound =
    'the interval of each s, carried through the quotient; experts or groups whose intervals overlap may win either way';
  readonly params = params;
  readonly operands = operands;
  override readonly usesTrig = true;
  readonly families = expertRouteFamilies;

  readonly cases: Spec['cases'] = expertRouteCases;
  override readonly faults = expertRouteFaults;

  override readonly workload: Spec['workload'] = { shapes: [{ tokens: PROMPT, experts: 256, picks: 6 }] };

  override honestVariants = async () => (await import('./expert-route.honest.ts')).expertRouteVariants;

  override problem(p: RouteParams): string | undefined {
    if (p.picks > p.experts) return `picks (${p.picks}) must not exceed experts (${p.experts})`;
    if (!isHashed(p) || takesTable(p)) return groupsProblem(p);
    return 'routing=hashed goes only with scoring=sqrt_softplus and grouping=none: use routing=learned';
  }

  override repair(p: RouteParams): Partial<RouteParams> {
    const groups_kept = Math.min(p.groups_kept, p.groups);
    const fewest = p.grouping === 'best_two' ? 2 : 1;
    const experts = p.groups * Math.ceil(Math.max(p.experts / p.groups, p.picks / groups_kept, fewest));
    return {
      ...(experts !== p.experts && { experts }),
      ...(groups_kept !== p.groups_kept && { groups_kept }),
      ...(isHashed(p) && !takesTable(p) && p.picks <= MAX_PICKS_REPAIRED && { routing: 'learned' }),
    };
  }

  override alongside(size: string, value: number): Partial<RouteParams> {
    if (size === 'tokens') return { experts: 3, picks: 2 };
    if (size === 'experts') return { input: 'sweep' };
    if (size === 'vocab') return { routing: 'hashed', input: 'sweep' };
    if (size === 'groups') return { input: 'last_groups' };
    if (size === 'groups_kept') return { groups: value + 3, input: 'last_groups' };
    return { experts: value + 3, routing: value > MAX_PICKS_LEARNED ? 'hashed' : 'learned', input: 'sweep' };
  }

  override work(p: RouteParams): number {
    return p.tokens * p.experts * (isHashed(p) ? 1 : Math.max(p.picks, p.groups_kept));
  }

  reference(inputs: InputsOf<RouteOperands>, p: RouteParams, arithmetic: Arithmetic): OutputsOf<RouteOperands> {
    return route(inputs, p, arithmetic, rightChooser(p, arithmetic));
  }

  override nearestAnswer(
    got: ForOutputs<RouteOperands, Tensor>,
    inputs: InputsOf<RouteOperands>,
    p: RouteParams,
    arithmetic: Arithmetic,
  ): OutputsOf<RouteOperands> {
    return route(inputs, p, arithmetic, rightChooser(p, arithmetic, got.ids));
  }
}

export const EXPERT_ROUTE = new ExpertRoute();
