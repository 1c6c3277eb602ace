import { builtin } from '../builtin.ts';

const code = /* wgsl */ `
fn run(index: u32) {
  let row = load_targets(index / p.cols);
  if (row >= 0) { copy_x_to_cache(index, u32(row) * p.cols + index % p.cols); }
}`;

export const scatter_rows = builtin<'scatter_rows'>(({ rows, cols }) => ({
  code,
  items: rows * cols,
  sizes: { cols },
}));
