import type { OpParams } from '../../op-types.ts';
import { sigmoid, softplus } from '../functions.ts';
import { cpuKernel, type OperandsOf } from '../kernel.ts';
import { largestChooser } from '../largest.ts';
import { f32 } from '../vectors.ts';

type RouteParams = OpParams<'expert_route'>;
/** Fills in something of one token. */
type Router = (token: number) => void;

function scorer(logits: Float32Array, { experts, scoring }: RouteParams, scores: Float32Array): Router {
  if (scoring !== 'softmax') {
    return (token) => {
      for (let expert = 0; expert < experts; expert++) {
        const logit = logits[token * experts + expert];
        scores[expert] = scoring === 'sigmoid' ? sigmoid(logit) : Math.sqrt(softplus(logit));
      }
    };
  }
  return (token) => {
    let top = -Infinity;
    for (let expert = 0; expert < experts; expert++) top = Math.max(top, logits[token * experts + expert]);
    let total = 0;
    for (let expert = 0; expert < experts; expert++) {
      scores[expert] = Math.exp(f32(logits[token * experts + expert] - top));
      total = f32(total + scores[expert]);
    }
    for (let expert = 0; expert < experts; expert++) scores[expert] /= total;
  };
}

/** Masks the experts outside the best groups. */
function groupMasker(biased: Float32Array, { experts, grouping, groups, groups_kept }: RouteParams): () => void {
  const size = experts / groups;
  const leaders = new Int32Array(2);
  const findLeaders = largestChooser(biased, leaders, 2, 'lowest');
  const groupScores = new Float32Array(groups);
  const ranked = new Int32Array(groups_kept);
  const rankGroups = largestChooser(groupScores, ranked, groups_kept, 'lowest');
  const isKept = new Uint8Array(groups);
  return () => {
    for (let group = 0; group < groups; group++) {
      findLeaders(group * size, size, 0);
      groupScores[group] = biased[group * size + leaders[0]];
      if (grouping === 'best_two') groupScores[group] += biased[group * size + leaders[1]];
    }
    rankGroups(0, groups, 0);
    isKept.fill(0);
    for (let slot = 0; slot < groups_kept; slot++) isKept[ranked[slot]] = 1;
    for (let group = 0; group < groups; group++) {
      if (isKept[group] === 0) biased.fill(-Infinity, group * size, (group + 1) * size);
    }
  };
}

function learnedRouter(operands: OperandsOf<'expert_route'>, params: RouteParams, scores: Float32Array): Router {
  const { experts, picks } = params;
  const bias = params.has_bias ? operands.input('bias') : new Float32Array(experts);
  const biased = new Float32Array(experts);
  const maskGroups = params.grouping === 'none' ? undefined : groupMasker(biased, params);
  const choose = largestChooser(biased, operands.indices('ids'), picks, 'lowest');
  return (token) => {
    for (let expert = 0; expert < experts; expert++) biased[expert] = scores[expert] + bias[expert];
    maskGroups?.();
    choose(0, experts, token * picks);
  };
}

function hashedRouter(operands: OperandsOf<'expert_route'>, { picks }: RouteParams): Router {
  const table = operands.indices('table');
  const tokenIds = operands.indices('token_ids');
  const ids = operands.indices('ids');
  return (token) => {
    for (let pick = 0; pick < picks; pick++) ids[token * picks + pick] = table[tokenIds[token] * picks + pick];
  };
}

export const expert_route = cpuKernel<'expert_route'>((operands, params) => {
  const { tokens, experts, picks, route_scale, renormalize, eps } = params;
  const ids = operands.indices('ids');
  const weights = operands.output('weights');
  const scores = new Float32Array(experts);
  const score = scorer(operands.input('logits', { width: experts }), params, scores);
  const route = params.routing === 'hashed' ? hashedRouter(operands, params) : learnedRouter(operands, params, scores);
  return () => {
    for (let t = 0; t < tokens; t++) {
      score(t);
      route(t);
      let total = 0;
      for (let slot = t * picks; slot < (t + 1) * picks; slot++) total = f32(total + scores[ids[slot]]);
      const divisor = renormalize ? f32(total + f32(eps)) : 1;
      for (let slot = t * picks; slot < (t + 1) * picks; slot++) {
        weights[slot] = f32(route_scale) * f32(scores[ids[slot]] / divisor);
      }
    }
  };
});
