/** The mistakes of grouped top-k. */
import { type FaultOf, sum } from '@opdiff/harness/spec';
import { largest } from './choice.ts';
import { masked } from './expert-groups.ts';
import type { RouteOperands, RouteParams } from './expert-route.ts';
import { chooser, route } from './routing.ts';

type RouteFault = FaultOf<RouteParams, RouteOperands>;

/** What a kernel does otherwise. */
interface Mistake {
  /** From the group's scores, best first, and how many of them should count. */
  scoreOf?(sorted: readonly number[], count: number): number;
  groupOf?(expert: number, p: RouteParams): number;
  /** Groups are ranked by the scores alone. */
  readonly withoutBias?: boolean;
  /** The score of an expert whose group is dropped. */
  readonly mask?: number;
}

function sumOfFirst(sorted: readonly number[], count: number): number {
  return sum(Float64Array.from(sorted.slice(0, count)));
}

function byNeighbours(expert: number, { experts, groups }: RouteParams): number {
  return Math.floor(expert / (experts / groups));
}

function grouped({ scoreOf = sumOfFirst, groupOf = byNeighbours, withoutBias, mask }: Mistake): RouteFault['outputs'] {
  return ({ inputs, params: p, arithmetic, got }) => {
    if (p.groups_kept === p.groups) return undefined;
    const leftOut = withoutBias ? inputs.bias?.data : undefined;
    const choose = chooser(p.picks, got?.ids, (ranking) => {
      const members = Array.from({ length: p.groups }, (): number[] => []);
      for (const [expert, score] of ranking.scores.entries())
        members[groupOf(expert, p)].push(score - (leftOut?.[expert] ?? 0));
      const count = p.grouping === 'best' ? 1 : 2;
      const scores = Float64Array.from(members, (own) =>
        scoreOf(
          own.sort((a, b) => b - a),
          count,
        ),
      );
      const kept = new Set(largest(scores, p.groups_kept, 'lowest'));
      return masked(ranking, (expert) => kept.has(groupOf(expert, p)), mask);
    });
    return route(inputs, p, arithmetic, choose);
  };
}

export const groupFaults: RouteFault[] = [
  {
    name: 'groups-ignored',
    class: 'param ignored',
    looksLike: 'experts are chosen from all groups',
    outputs: ({ params, reference }) =>
      params.groups_kept === params.groups ? undefined : reference({ params: { groups_kept: params.groups } }),
  },
  {
    name: 'one-group-too-many',
    class: 'selection',
    looksLike: 'one group more than groups_kept is kept',
    outputs: ({ params: { groups, groups_kept }, reference }) =>
      groups_kept === groups ? undefined : reference({ params: { groups_kept: groups_kept + 1 } }),
  },
  {
    name: 'other-group-score',
    class: 'selection',
    looksLike: "a group's best score is taken for the sum of its best two, or the other way round",
    outputs: grouped({ scoreOf: (sorted, count) => sumOfFirst(sorted, 3 - count) }),
  },
  {
    name: 'group-score-of-all',
    class: 'selection',
    looksLike: "a group's score is the sum over all of its experts",
    outputs: grouped({ scoreOf: (sorted) => sumOfFirst(sorted, sorted.length) }),
  },
  {
    name: 'second-best-skips-equals',
    class: 'selection',
    looksLike: "a group's second score is the best one below its first, so two equal scores count once",
    outputs: grouped({ scoreOf: (sorted, count) => sumOfFirst([...new Set(sorted), -Infinity], count) }),
  },
  {
    name: 'groups-ranked-without-bias',
    class: 'selection',
    looksLike: 'the bias counts for choosing experts, but not for choosing groups',
    outputs: grouped({ withoutBias: true }),
  },
  {
    name: 'groups-interleaved',
    class: 'index arithmetic',
    looksLike: 'expert e is taken to be in group e mod groups',
    outputs: grouped({ groupOf: (expert, { groups }) => expert % groups }),
  },
  {
    name: 'dropped-groups-score-zero',
    class: 'selection',
    looksLike: 'experts of dropped groups are masked with 0, which beats a negative biased score',
    outputs: grouped({ mask: 0 }),
  },
];
