/** Choosing experts from the best groups alone, and which other choices are right too. */
import { type Arithmetic, narrowedRadius, U } from '@opdiff/harness/spec';
import { rowOf } from '../rows.ts';
import { largest, nearestChoice, type Ranking } from './choice.ts';
import type { RouteParams } from './expert-route.ts';

/** The sum of the `count` largest, where count is 1 or 2. */
function sumOfBest(values: Float64Array, count: number): number {
  let [first, second] = [-Infinity, -Infinity];
  for (const value of values) {
    second = Math.max(second, Math.min(first, value));
    first = Math.max(first, value);
  }
  return count === 1 ? first : first + second;
}

const lowestOf = ({ scores, radiusAt }: Ranking): Float64Array => scores.map((score, at) => score - radiusAt(at));
const highestOf = ({ scores, radiusAt }: Ranking): Float64Array => scores.map((score, at) => score + radiusAt(at));

/**
 * A group's score never falls as an expert's rises, so it lies between those of the lowest and of the highest
 * scores.
 */
function rankGroups(experts: Ranking, { groups, grouping }: RouteParams, arithmetic: Arithmetic): Ranking {
  const size = experts.scores.length / groups;
  const count = grouping === 'best' ? 1 : 2;
  const [scores, lowest, highest] = [experts.scores, lowestOf(experts), highestOf(experts)].map((values) =>
    new Float64Array(groups).map((_, group) => sumOfBest(rowOf(values, group, size), count)),
  );
  const radii = scores.map((score, group) => {
    if (score === -Infinity) return 0;
    const moved = Math.max(highest[group] - score, score - lowest[group]);
    return count === 1 ? moved : moved + 2 * U * Math.abs(score) + narrowedRadius(score, arithmetic, moved);
  });
  return { scores, radiusAt: (group) => radii[group], ties: 'any' };
}

/** The experts that are not kept get the score `mask`. */
export function masked(experts: Ranking, isKept: (expert: number) => boolean, mask = -Infinity): Ranking {
  return {
    scores: experts.scores.map((score, expert) => (isKept(expert) ? score : mask)),
    radiusAt: (expert) => (isKept(expert) ? experts.radiusAt(expert) : 0),
    ties: 'any',
  };
}

/**
 * The groups that make the best case for the kernel's ids. It kept those of its ids, and maybe some from which it took
 * none. Such a group has no expert that surely beats one of the ids. Among those come first the groups that surely beat
 * one that must be left out, and then those that may score highest.
 */
function likelyGroups(got: readonly number[], experts: Ranking, groups: Ranking, count: number): number[] {
  const size = experts.scores.length / groups.scores.length;
  // A score of −∞ ties with every expert that is masked, so it says nothing of its group.
  const used = new Set(got.filter((id) => experts.scores[id] > -Infinity).map((id) => Math.floor(id / size)));
  const weakest = got.reduce((least, id) => Math.min(least, highestAt(experts, id)), Infinity);
  const [lowestExperts, lowest, highest] = [lowestOf(experts), lowestOf(groups), highestOf(groups)];
  const isPassedOver = (group: number): boolean => rowOf(lowestExperts, group, size).some((score) => score > weakest);
  const unused = [...lowest.keys()].filter((group) => !used.has(group));
  const free = Math.max(count - used.size, 0);
  const firstLeftOut = Float64Array.from(unused, (group) => lowest[group]).sort()[unused.length - 1 - free];
  const bar = unused.filter(isPassedOver).reduce((most, group) => Math.max(most, lowest[group]), firstLeftOut);
  const claim = (group: number): number => (lowest[group] > bar ? Infinity : highest[group]);
  const others = unused.filter((group) => !isPassedOver(group)).sort((a, b) => claim(b) - claim(a) || 0);
  return [...new Set([...used, ...others, ...unused])].slice(0, count);
}

/** An id that is no expert is wrong under any groups. */
function highestAt({ scores, radiusAt }: Ranking, id: number): number {
  return id in scores ? scores[id] + radiusAt(id) : Infinity;
}

/** The ranking that is left within the best groups. With `got`, near-ties between groups go the kernel's way. */
export function withinBestGroups(
  experts: Ranking,
  p: RouteParams,
  arithmetic: Arithmetic,
  got?: readonly number[],
): Ranking {
  if (p.grouping === 'none' || p.groups_kept >= p.groups) return experts;
  const groups = rankGroups(experts, p, arithmetic);
  const kept = new Set(
    got === undefined
      ? largest(groups.scores, p.groups_kept, 'lowest')
      : nearestChoice(likelyGroups(got, experts, groups, p.groups_kept), groups),
  );
  const size = p.experts / p.groups;
  return masked(experts, (expert) => kept.has(Math.floor(expert / size)));
}
