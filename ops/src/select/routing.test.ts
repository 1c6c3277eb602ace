import fc from 'fast-check';
import { expect, test } from 'vitest';
import { referenceOf } from '../hand-worked.ts';
import { EXPERT_ROUTE } from './expert-route.ts';

const counted = (length: number): number[] => [...new Array(length).keys()];
const SOFTMAX = { scoring: 'softmax', has_bias: false, route_scale: 1 };
const GROUPS = { groups: 4, groups_kept: 2 };

// What the routers of transformers 5.17 give for these logits and this bias, with the ids in ascending order.
test.each([
  ['Qwen3-MoE without norm_topk_prob', { ...SOFTMAX, renormalize: false }, [0, 6, 15], [0.191451, 0.195627, 0.19396]],
  ['Qwen3.5-MoE, Mixtral and gpt-oss', SOFTMAX, [0, 6, 15], [0.329498, 0.336686, 0.333816]],
  ['LFM2-MoE', { scoring: 'sigmoid', has_eps: true, eps: 1e-6 }, [2, 7, 15], [0.721077, 0.883639, 0.895284]],
  ['DeepSeek-V3', { scoring: 'sigmoid', grouping: 'best_two', ...GROUPS }, [2, 13, 15], [0.8131, 0.677361, 1.009539]],
  [
    'DeepSeek-V2',
    { scoring: 'softmax', has_bias: false, renormalize: false, grouping: 'best', ...GROUPS },
    [6, 7, 15],
    [0.489068, 0.380396, 0.4849],
  ],
])('expert_route is the router of %s', (_, params, ids, weights) => {
  const logits = counted(16).map((i) => 3 * Math.sin(1.7 * (i + 1) ** 2));
  const bias = counted(16).map((i) => 0.5 * Math.cos(2.3 * (i + 1)));
  const all = { tokens: 1, experts: 16, picks: 3, route_scale: 2.5, ...params };
  expect(referenceOf(EXPERT_ROUTE, all, { logits, bias }, { got: { ids } })).toEqual({
    ids,
    weights: weights.map((weight) => expect.closeTo(weight, 5)),
  });
});

test('a grouped choice is accepted exactly if some way to settle the ties gives it', () => {
  const contests = fc.record({
    bias: fc.array(fc.integer({ min: -1, max: 1 }), { minLength: 8, maxLength: 8 }),
    ids: fc.shuffledSubarray(counted(8), { minLength: 1, maxLength: 2 }),
    groups_kept: fc.integer({ min: 1, max: 3 }),
    grouping: fc.constantFrom('best', 'best_two'),
  });
  const groupSets = counted(16).map((bits) => counted(4).filter((group) => (bits >> group) & 1));
  const isTop = (chosen: number[], all: number[], scoreOf: (index: number) => number): boolean =>
    chosen.every((a) => all.includes(a) && all.every((b) => chosen.includes(b) || scoreOf(a) >= scoreOf(b)));
  const property = fc.property(contests, ({ bias, ids, groups_kept, grouping }) => {
    const groupScore = (group: number): number =>
      grouping === 'best' ? Math.max(bias[2 * group], bias[2 * group + 1]) : bias[2 * group] + bias[2 * group + 1];
    const isRight = groupSets.some((kept) => {
      const experts = kept.flatMap((group) => [2 * group, 2 * group + 1]);
      return (
        kept.length === groups_kept && isTop(kept, counted(4), groupScore) && isTop(ids, experts, (id) => bias[id])
      );
    });
    const params = { tokens: 1, experts: 8, picks: ids.length, scoring: 'sigmoid', grouping, groups: 4, groups_kept };
    const nearest = referenceOf(EXPERT_ROUTE, params, { logits: bias.map(() => 0), bias }, { got: { ids } });
    return (nearest.ids.join() === ids.join()) === isRight;
  });
  fc.assert(property, { seed: 1, numRuns: 600 });
});

test('only a near-tie lets the weaker group win', () => {
  const params = { tokens: 1, experts: 4, picks: 1, scoring: 'sigmoid', grouping: 'best_two', groups: 2 };
  const judged = (last: number) =>
    referenceOf(EXPERT_ROUTE, params, { logits: [0, 0, 0, 0], bias: [0.3, 0.2, 0.5, last] }, { got: { ids: [2] } }).ids;
  expect([judged(-1e-7), judged(-1e-4)]).toEqual([[2], [0]]);
});
