import type { Dispatch } from '../builtin.ts';
import { lanesFor } from '../shader/team.ts';

const RUN = /* wgsl */ `
fn run(row: u32) {
  let start = row * p.x_step;
  var squares = 0.0;
  for (var column = lane; column < p.cols; column += LANES) {
    let value = load_x(start + column);
    squares += value * value;
  }
  let factor = factor_of(team_sum(squares));
  for (var column = lane; column < p.cols; column += LANES) {
    store_y(row * p.y_step + column, load_x(start + column) * factor * gain_of(row, column));
  }
}`;

export const ROOT_MEAN_SQUARE = /* wgsl */ `
fn factor_of(squares: f32) -> f32 { return inverseSqrt(squares / f32(p.cols) + p.eps); }`;

export const NO_GAIN = /* wgsl */ `
fn gain_of(row: u32, column: u32) -> f32 { return 1; }`;

/** Scales each row by `factor_of` its sum of squares, and each element by `gain_of`; `formula` defines the two. */
export function normalize(
  formula: string,
  { rows, cols, eps }: Readonly<Record<'rows' | 'cols' | 'eps', number>>,
): Dispatch {
  return { code: formula + RUN, items: rows, lanes: lanesFor(cols), sizes: { cols }, reals: { eps } };
}
