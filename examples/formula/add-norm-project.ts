// A fused op of your own: a residual add, then a layer norm, then a projection.
import { type FormulaInputs, type FormulaParams, FormulaSpec, param } from 'opdiff';

export class AddNormProject extends FormulaSpec {
  readonly name = 'add_norm_project';
  params = {
    tokens: param.size('tokens', { default: 3, drawUpTo: 20 }),
    cols: param.size('elements of a token', { default: 65, drawUpTo: 1100 }),
    rows: param.size('rows of w', { default: 17, drawUpTo: 300 }),
    eps: param.real('keeps the divisor above zero', { default: 1e-5, draws: [1e-6, 0.25] }),
  };
  inputs = { x: ['tokens', 'cols'], residual: ['tokens', 'cols'], gain: ['cols'], w: ['rows', 'cols'] };

  compute({ x, residual, gain, w }: FormulaInputs<AddNormProject>, { eps }: FormulaParams<AddNormProject>) {
    const sum = x.add(residual);
    const centered = sum.sub(sum.mean(-1, true));
    const normed = centered.mul(centered.square().mean(-1, true).add(eps).rsqrt()).mul(gain);
    return { sum, y: normed.matmul(w.transpose(0, 1)) };
  }
}
