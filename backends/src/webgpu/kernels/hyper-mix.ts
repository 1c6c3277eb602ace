import { builtin } from '../builtin.ts';

const code = /* wgsl */ `
fn run(index: u32) {
  let column = index % p.cols;
  let row = index / p.cols;
  let token = row / p.streams;
  var sum = load_post(row) * load_branch(token * p.cols + column);
  for (var source = token * p.streams; source < (token + 1) * p.streams; source++) {
    sum += load_mix(source * p.streams + row % p.streams) * load_x(source * p.cols + column);
  }
  store_y(index, sum);
}`;

export const hyper_mix = builtin<'hyper_mix'>(({ tokens, streams, cols }) => ({
  code,
  items: tokens * streams * cols,
  sizes: { streams, cols },
}));
