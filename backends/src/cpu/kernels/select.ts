import type { OpParams } from '../../op-types.ts';
import { softplus } from '../functions.ts';
import { cpuKernel, type OperandsOf } from '../kernel.ts';
import { dotInto, f32 } from '../vectors.ts';

/** Keeps the indices of the largest scores in order, by insertion. */
function largestChooser(
  scores: Float32Array,
  chosen: Int32Array,
  count: number,
  ties: string,
): (from: number, length: number, to: number) => void {
  const laterWins = ties === 'highest';
  return (from, length, to) => {
    chosen.fill(-1, to, to + count);
    for (let index = 0; index < length; index++) {
      const score = scores[from + index];
      let slot = Math.min(index, count);
      for (; slot > 0; slot--) {
        const rival = chosen[to + slot - 1];
        if (score < scores[from + rival] || (score === scores[from + rival] && !laterWins)) break;
        if (slot < count) chosen[to + slot] = rival;
      }
      if (slot < count) chosen[to + slot] = index;
    }
  };
}

export const argmax = cpuKernel<'argmax'>((operands, { rows, cols, ties }) => {
  const choose = largestChooser(operands.input('x', { width: cols }), operands.indices('index'), 1, ties);
  return () => {
    for (let row = 0; row < rows; row++) choose(row * cols, cols, row);
  };
});

export const top_k = cpuKernel<'top_k'>((operands, { rows, cols, k, has_lengths, ties }) => {
  const lengths = has_lengths ? operands.indices('lengths') : undefined;
  const choose = largestChooser(operands.input('x', { width: cols }), operands.indices('indices'), k, ties);
  return () => {
    for (let row = 0; row < rows; row++) choose(row * cols, lengths === undefined ? cols : lengths[row], row * k);
  };
});

const TOTAL_FLOOR = f32(1e-20);

type RouteParams = OpParams<'expert_route'>;
/** Fills in one token's ids. */
type Router = (token: number) => void;

function learnedRouter(
  operands: OperandsOf<'expert_route'>,
  { experts, picks }: RouteParams,
  scores: Float32Array,
): Router {
  const bias = operands.input('bias');
  const biased = new Float32Array(experts);
  const choose = largestChooser(biased, operands.indices('ids'), picks, 'lowest');
  return (token) => {
    for (let expert = 0; expert < experts; expert++) biased[expert] = scores[expert] + bias[expert];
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

export const indexer_scores = cpuKernel<'indexer_scores'>(
  (operands, { tokens, heads, head_dim, entries, scale, cache_type }) => {
    const q = operands.input('q');
    const keys = operands.rows('keys', cache_type, head_dim);
    const weights = operands.input('weights');
    const lengths = operands.indices('lengths');
    const scores = operands.output('scores');
    const match = new Float32Array(1);
    return () => {
      scores.fill(0);
      for (let t = 0; t < tokens; t++) {
        for (let entry = 0; entry < lengths[t]; entry++) {
          const from = keys.load(entry);
          let sum = 0;
          for (let head = t * heads; head < (t + 1) * heads; head++) {
            dotInto(match, 0, q, head * head_dim, keys.values, from, head_dim);
            sum = f32(sum + weights[head] * Math.max(match[0], 0));
          }
          scores[t * entries + entry] = f32(scale) * sum;
        }
      }
    };
  },
);
