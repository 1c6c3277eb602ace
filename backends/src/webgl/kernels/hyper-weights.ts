import { builtin } from '../builtin.ts';
import { CELL_SIDE, type Thread } from '../glsl/natives.ts';
import { type Cube, type Matrix, type Real, real, type Vector } from '../pass.ts';

/** gain · σ(scale · μ + base) + floor, over the n columns of part 0 (pre) or 1 (post). */
function gate(
  this: Thread,
  mu: Matrix,
  base: Vector,
  scale: Vector,
  part: number,
  n: number,
  gain: Real,
  floor: Real,
): number {
  const col = part * n + this.thread.x;
  return gain * this.sigmoid(scale[part] * mu[this.thread.y][col] + base[col]) + floor;
}

function rowSoftmax(this: Thread, mu: Matrix, base: Vector, scale: Vector, n: number, eps: Real): number {
  const first = (2 + this.thread.y) * n;
  let peak = -Infinity;
  for (let j = 0; j < n; j++) {
    this.setCell(0, j, scale[2] * mu[this.thread.z][first + j] + base[first + j]);
    peak = Math.max(peak, this.cell(0, j));
  }
  let total = 0;
  for (let j = 0; j < n; j++) total += this.decay(this.cell(0, j) - peak);
  return this.decay(this.cell(0, this.thread.x) - peak) / total + eps;
}

/** Each fragment balances its token's whole matrix: cheaper than a pass for each step. Even steps take columns. */
function balance(this: Thread, start: Cube, n: number, steps: number, eps: Real): number {
  for (let i = 0; i < n; i++) {
    for (let j = 0; j < n; j++) this.setCell(i, j, start[this.thread.z][i][j]);
  }
  for (let step = 0; step < steps; step++) {
    const columns = this.rem(step, 2) === 0;
    for (let line = 0; line < n; line++) {
      let total = 0;
      for (let at = 0; at < n; at++) total += this.cell(columns ? at : line, columns ? line : at);
      for (let at = 0; at < n; at++) {
        const i = columns ? at : line;
        const j = columns ? line : at;
        this.setCell(i, j, this.cell(i, j) / (total + eps));
      }
    }
  }
  return this.cell(this.thread.y, this.thread.x);
}

export const hyper_weights = builtin<'hyper_weights'>(
  ({ mu, base, scale, pre, post, mix }, { streams, iterations, eps }, plan) => {
    plan.draw(pre, gate, mu, base, scale, 0, streams, real(1), real(eps));
    if (post === undefined || mix === undefined) return;
    plan.draw(post, gate, mu, base, scale, 1, streams, real(2), real(0));
    const start = plan.scratch('f32', mix.shape);
    plan.draw(start, rowSoftmax, mu, base, scale, streams, real(eps));
    plan.draw(mix, balance, start, streams, 2 * iterations - 1, real(eps));
  },
  ({ streams }) => streams <= CELL_SIDE || `up to ${CELL_SIDE} streams`,
);
