import { builtin } from '../builtin.ts';

const code = /* wgsl */ `
fn run(index: u32) {
  let token = index / p.cols;
  var sum = 0.0;
  for (var term = token * p.terms; term < (token + 1) * p.terms; term++) {
    sum += load_weights(term) * load_x(term * p.cols + index % p.cols);
  }
  store_y(index, sum);
}`;

export const weighted_sum = builtin<'weighted_sum'>(({ tokens, terms, cols }) => ({
  code,
  items: tokens * cols,
  sizes: { terms, cols },
}));
