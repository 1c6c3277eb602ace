import { f32, inOrder, pairwise, type Summation } from '@opdiff/harness/simulate/arithmetic';
import { type VariantFor, valuesOf } from '@opdiff/harness/spec';
import { type GateFunctions, looseGates, STABLE_GATES } from '../gates.honest.ts';
import type { HyperWeights } from './hyper-weights.ts';

type Variant = VariantFor<HyperWeights>;
type Matrix = number[][];

const transpose = (matrix: Matrix): Matrix => matrix.map((_, j) => matrix.map((row) => row[j]));

/** Multiplies by the reciprocal of each sum. */
function balanced(logits: Matrix, iterations: number, eps: number, gates: GateFunctions, sum: Summation): Matrix {
  const byRows = (matrix: Matrix, added: number): Matrix =>
    matrix.map((row) => {
      const reciprocal = gates.divide(1, f32(sum(row) + f32(added)));
      return row.map((value) => f32(value * reciprocal));
    });
  const byColumns = (matrix: Matrix): Matrix => transpose(byRows(transpose(matrix), eps));
  const exponentials = logits.map((row) => row.map((logit) => gates.exp(f32(logit - Math.max(...row)))));
  let matrix = byColumns(byRows(exponentials, 0).map((row) => row.map((share) => f32(share + f32(eps)))));
  for (let round = 1; round < iterations; round++) matrix = byColumns(byRows(matrix, eps));
  return matrix;
}

function weightsWith(gates: GateFunctions, sum: Summation): Variant['compute'] {
  return ({ mu, base, scale }, params) => {
    const { tokens, streams: n, eps, pre_only } = params;
    const values = valuesOf(mu);
    const logits = (token: number, part: number, start: number): number[] =>
      Array.from({ length: n }, (_, j) => {
        return f32(f32(scale.data[part] * values[token * base.data.length + start + j]) + base.data[start + j]);
      });
    const forTokens = (rowAt: (token: number) => number[]): number[] =>
      Array.from({ length: tokens }, (_, t) => rowAt(t)).flat();
    const pre = forTokens((t) => logits(t, 0, 0).map((logit) => f32(gates.sigmoid(logit) + f32(eps))));
    if (pre_only) return { pre };
    const post = forTokens((t) => logits(t, 1, n).map((logit) => 2 * gates.sigmoid(logit)));
    const matrixOf = (t: number): Matrix => Array.from({ length: n }, (_, i) => logits(t, 2, (2 + i) * n));
    return { pre, post, mix: forTokens((t) => balanced(matrixOf(t), params.iterations, eps, gates, sum).flat()) };
  };
}

export const hyperWeightsVariants: Variant[] = [
  { name: 'reciprocals, functions too low', compute: weightsWith(looseGates(-1), inOrder) },
  { name: 'reciprocals too high, sigmoid through tanh', compute: weightsWith(STABLE_GATES, pairwise) },
];
