import { builtin } from '../builtin.ts';
import { blockQuantizer } from '../shader/encoders.ts';
import { lanesFor } from '../shader/team.ts';

const BLOCKS = /* wgsl */ `
fn run(block: u32) {
  quantize_x_to_y(block / p.across * p.x_step + block % p.across * 32, block);
}`;

/** A strip is the part of a group that lies in one row. */
const STRIP_PEAKS = /* wgsl */ `
fn run(strip: u32) {
  let first = strip % p.across * p.width;
  var peak = 0.0;
  for (var column = first + lane; column < min(first + p.width, p.cols); column += LANES) {
    peak = max(peak, abs(load_x(strip / p.across * p.x_step + column)));
  }
  peak = team_max(peak);
  if (lane == 0) { scratch[strip].x = peak; }
}`;

const SCALES = /* wgsl */ `
fn run(group: u32) {
  let first = group / p.across * p.height;
  var peak = p.amax_floor;
  for (var row = first + lane; row < min(first + p.height, p.rows); row += LANES) {
    peak = max(peak, scratch[row * p.across + group % p.across].x);
  }
  peak = team_max(peak);
  if (lane == 0) { store_y_scale(group, peak / p.top); }
}`;

const CODES = /* wgsl */ `
fn run(index: u32) {
  let row = index / p.cols;
  let column = index % p.cols;
  let scale = load_y_scale(row / p.height * p.across + column / p.width);
  store_y(row * p.y_step + column, load_x(row * p.x_step + column) / scale);
}`;

export const quantize = builtin<'quantize'>(({ rows, cols, to_type, scaling, group_size, amax_floor }) => {
  if (to_type === 'q8_0' || to_type === 'q4_0') {
    return {
      code: blockQuantizer('x', 'y', to_type) + BLOCKS,
      items: (rows * cols) / 32,
      sizes: { across: cols / 32 },
    };
  }
  const height = { row: 1, tensor: rows, group: 1, block: group_size }[scaling];
  const width = scaling === 'group' || scaling === 'block' ? group_size : cols;
  const across = Math.ceil(cols / width);
  const shared = { sizes: { rows, cols, height, width, across }, scratch: rows * across };
  const reals = { amax_floor, top: to_type === 'fp8_e4m3' ? 448 : 57_344 };
  return [
    { ...shared, code: STRIP_PEAKS, items: rows * across, lanes: lanesFor(width) },
    { ...shared, code: SCALES, items: Math.ceil(rows / height) * across, lanes: lanesFor(height), reals },
    { ...shared, code: CODES, items: rows * cols },
  ];
});
