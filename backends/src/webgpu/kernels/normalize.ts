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

type NormParams = Readonly<Record<'rows' | 'cols' | 'eps', number>>;

function byRows(code: string, { rows, cols, eps }: NormParams): Dispatch {
  return { code, items: rows, lanes: lanesFor(cols), sizes: { cols }, reals: { eps } };
}

/** Scales each row by `factor_of` its sum of squares, and each element by `gain_of`; `formula` defines the two. */
function normalize(formula: string, params: NormParams): Dispatch {
  return byRows(formula + NORMALIZE, params);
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

fn gain_of(row: u32, column: u32) -> f32 { return load_weight(column) * silu(load_gate(row * p.gate_step + column)); }`;

export const gated_norm = builtin<'gated_norm'>((params) => normalize(GATED_NORM, params));

/** Each element of the sum is added twice, not read back: a stored one may have been rounded to 16 bits. */
const ADD_RMS_NORM = /* wgsl */ `${ROOT_MEAN_SQUARE}

fn added(row: u32, column: u32) -> f32 {
  return load_x(row * p.x_step + column) + load_residual(row * p.residual_step + column);
}

fn run(row: u32) {
  var squares = 0.0;
  for (var column = lane; column < p.cols; column += LANES) {
    let value = added(row, column);
    squares += value * value;
  }
  let factor = factor_of(team_sum(squares));
  for (var column = lane; column < p.cols; column += LANES) {
    let value = added(row, column);
    store_sum(row * p.sum_step + column, value);
    store_y(row * p.y_step + column, value * factor * load_weight(column));
  }
}`;

export const add_rms_norm = builtin<'add_rms_norm'>((params) => byRows(ADD_RMS_NORM, params));

function layerNorm(hasWeight: boolean, hasBias: boolean): string {
  return /* wgsl */ `${ROOT_MEAN_SQUARE}

fn run(row: u32) {
  let start = row * p.x_step;
  var total = 0.0;
  for (var column = lane; column < p.cols; column += LANES) { total += load_x(start + column); }
  let mean = team_sum(total) / f32(p.cols);
  var squares = 0.0;
  for (var column = lane; column < p.cols; column += LANES) {
    let distance = load_x(start + column) - mean;
    squares += distance * distance;
  }
  let factor = factor_of(team_sum(squares));
  for (var column = lane; column < p.cols; column += LANES) {
    let scaled = (load_x(start + column) - mean) * factor ${hasWeight ? '* load_weight(column)' : ''};
    store_y(row * p.y_step + column, scaled ${hasBias ? '+ load_bias(column)' : ''});
  }
}`;
}

export const layer_norm = builtin<'layer_norm'>((params) =>
  byRows(layerNorm(params.has_weight, params.has_bias), params),
);
