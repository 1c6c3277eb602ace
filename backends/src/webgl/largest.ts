import type { Fragment } from './glsl/natives.ts';
import type { Matrix, Vector } from './pass.ts';
import type { Plan } from './plan.ts';
import type { TextureView } from './view.ts';

/** The order of a row's k-th largest value, by bisection: 32 reads of the row, whatever k is. */
function cutOf(this: Fragment, x: Matrix, lengths: Vector, hasLengths: boolean, cols: number, k: number): number {
  const row = this.thread.x;
  const length = hasLengths ? lengths[row] : cols;
  let high = this.integer(0x7fffffff);
  let low = -high;
  while (low < high) {
    const middle = this.midpoint(low, high);
    let reaching = this.integer(0);
    for (let col = 0; col < length; col++) {
      if (this.orderOf(x[row][col]) >= middle) reaching++;
    }
    if (reaching >= k) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** The first slots take the values above the cut, and the rest take those at it. */
function pick(
  this: Fragment,
  x: Matrix,
  cuts: Vector,
  lengths: Vector,
  hasLengths: boolean,
  cols: number,
  backwards: boolean,
): number {
  const row = this.thread.y;
  const length = hasLengths ? lengths[row] : cols;
  const cut = cuts[row];
  let before = this.thread.x;
  for (let col = 0; col < length; col++) {
    if (this.orderOf(x[row][col]) <= cut) continue;
    if (before === 0) return col;
    before--;
  }
  for (let step = 0; step < length; step++) {
    const col = backwards ? length - 1 - step : step;
    if (this.orderOf(x[row][col]) !== cut) continue;
    if (before === 0) return col;
    before--;
  }
  return -1;
}

interface Choice {
  /** How many leading columns of each row count. Default: all. */
  readonly lengths?: TextureView;
  /** Whether the last of equal values wins at the cut. */
  readonly lastWins?: boolean;
}

/** Fills each row of `indices` with the columns of that row's largest values, and then with −1. */
export function selectLargest(
  plan: Plan,
  indices: TextureView,
  x: TextureView,
  { lengths, lastWins = false }: Choice = {},
): void {
  const [rows, cols] = x.shape;
  const cuts = plan.scratch('i32', [rows]);
  const limits = lengths ?? { ...x, dtype: 'i32' };
  plan.draw(cuts, cutOf, x, limits, lengths !== undefined, cols, indices.shape[1]);
  plan.draw(indices, pick, x, cuts, limits, lengths !== undefined, cols, lastWins);
}
