import { builtin, type Dispatch } from '../builtin.ts';
import { lanesFor } from '../shader/team.ts';

const NORMALIZE = /* wgsl */ `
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

const ROOT_MEAN_SQUARE = /* wgsl */ `
fn factor_of(squares: f32) -> f32 { return inverseSqrt(squares / f32(p.cols) + p.eps); }`;

const NO_GAIN = /* wgsl */ `
fn gain_of(row: u32, column: u32) -> f32 { return 1; }`;

/** Scales each row by `factor_of` its sum of squares, and each element by `gain_of`; `formula` defines the two. */
function normalize(formula: string, { rows, cols, eps }: Readonly<Record<'rows' | 'cols' | 'eps', number>>): Dispatch {
  return { code: formula + NORMALIZE, items: rows, lanes: lanesFor(cols), sizes: { cols }, reals: { eps } };
}

const WEIGHT_GAIN = /* wgsl */ `
fn gain_of(row: u32, column: u32) -> f32 { return p.weight_offset + load_weight(column); }`;

export const rms_norm = builtin<'rms_norm'>((params) => {
  const { eps, weight_offset, has_weight } = params;
  return {
    ...normalize(ROOT_MEAN_SQUARE + (has_weight ? WEIGHT_GAIN : NO_GAIN), params),
    reals: { eps, weight_offset },
  };
});

const L2_NORM = /* wgsl */ `${NO_GAIN}

fn factor_of(squares: f32) -> f32 {
  return select(1 / max(sqrt(squares), p.eps), inverseSqrt(squares + p.eps), p.eps_inside == 1);
}`;

export const l2_norm = builtin<'l2_norm'>((params) => ({
  ...normalize(L2_NORM, params),
  sizes: { cols: params.cols, eps_inside: params.eps_mode === 'inside' },
}));

const GATED_NORM = /* wgsl */ `${ROOT_MEAN_SQUARE}

fn gain_of(row: u32, column: u32) -> f32 { return load_weight(column) * silu(load_gate(row * p.cols + column)); }`;

export const gated_norm = builtin<'gated_norm'>((params) => normalize(GATED_NORM, params));
