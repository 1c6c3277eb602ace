import { builtin } from '../builtin.ts';
import type { Thread } from '../glsl/natives.ts';
import type { Matrix, Vector } from '../pass.ts';
import { rowNorms } from '../shared/row-norms.ts';

function gateRow(this: Thread, x: Matrix, norms: Vector, weight: Vector, gate: Matrix): number {
  const row = this.thread.y;
  const col = this.thread.x;
  return (x[row][col] / norms[row]) * weight[col] * this.silu(gate[row][col]);
}

export const gated_norm = builtin<'gated_norm'>(({ x, gate, weight, y }, { cols, eps }, plan) => {
  plan.draw(y, gateRow, x, rowNorms(plan, x, cols, eps), weight, gate);
});
