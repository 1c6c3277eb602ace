import type { OpParams } from '../../op-types.ts';
import { softplus } from '../functions.ts';
import { cpuKernel, type OperandsOf } from '../kernel.ts';
import { largestChooser } from '../largest.ts';
import { f32 } from '../vectors.ts';

const TOTAL_FLOOR = f32(1e-20);

type Params = OpParams<'expert_route'>;
/** Fills in one token's ids. */
type Router = (token: number) => void;

function learnedRouter(operands: OperandsOf<'expert_route'>, { experts, picks }: Params, scores: Float32Array): Router {
  const bias = operands.input('bias');
  const biased = new Float32Array(experts);
  const choose = largestChooser(biased, operands.indices('ids'), picks, 'lowest');
  return (token) => {
    for (let expert = 0; expert < experts; expert++) biased[expert] = scores[expert] + bias[expert];
    choose(0, experts, token * picks);
  };
}

function hashedRouter(operands: OperandsOf<'expert_route'>, { picks }: Params): Router {
  const table = operands.indices('table');
  const tokenIds = operands.indices('token_ids');
  const ids = operands.indices('ids');
  return (token) => {
    for (let pick = 0; pick < picks; pick++) ids[token * picks + pick] = table[tokenIds[token] * picks + pick];
  };
}

export const expert_route = cpuKernel<'expert_route'>((operands, params) => {
  const { tokens, experts, picks, route_scale } = params;
  const logits = operands.input('logits');
  const ids = operands.indices('ids');
  const weights = operands.output('weights');
  const scores = new Float32Array(experts);
  const route = params.routing === 'hashed' ? hashedRouter(operands, params) : learnedRouter(operands, params, scores);
  return () => {
    for (let t = 0; t < tokens; t++) {
      for (let expert = 0; expert < experts; expert++)
        scores[expert] = Math.sqrt(softplus(logits[t * experts + expert]));
      route(t);
      let total = 0;
      for (let slot = t * picks; slot < (t + 1) * picks; slot++) total = f32(total + scores[ids[slot]]);
      for (let slot = t * picks; slot < (t + 1) * picks; slot++) {
        weights[slot] = f32(route_scale) * f32(scores[ids[slot]] / f32(total + TOTAL_FLOOR));
      }
    }
  };
});
