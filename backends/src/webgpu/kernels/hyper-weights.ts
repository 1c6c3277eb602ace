import { builtin } from '../builtin.ts';

const PRE = /* wgsl */ `
fn logit_of(token: u32, part: u32, index: u32) -> f32 {
  return load_scale(part) * load_mu(token * p.mu_step + index) + load_base(index);
}

fn store_all_pre(token: u32) {
  for (var j = 0u; j < p.streams; j++) { store_pre(token * p.streams + j, sigmoid(logit_of(token, 0, j)) + p.eps); }
}`;

const PRE_ONLY = /* wgsl */ `${PRE}

fn run(token: u32) { store_all_pre(token); }`;

/** The mixing matrix is worked on where it ends up, in `mix`. */
const ALL = /* wgsl */ `${PRE}

fn softmax_row(token: u32, row: u32) {
  let n = p.streams;
  let first = (2 + row) * n;
  var highest = LOWEST;
  for (var j = 0u; j < n; j++) { highest = max(highest, logit_of(token, 2, first + j)); }
  var total = 0.0;
  for (var j = 0u; j < n; j++) { total += decay(logit_of(token, 2, first + j) - highest); }
  for (var j = 0u; j < n; j++) {
    store_mix((token * n + row) * n + j, decay(logit_of(token, 2, first + j) - highest) / total + p.eps);
  }
}

fn normalize_line(start: u32, stride: u32) {
  let end = start + p.streams * stride;
  var total = 0.0;
  for (var at = start; at < end; at += stride) { total += load_mix(at); }
  for (var at = start; at < end; at += stride) { store_mix(at, load_mix(at) / (total + p.eps)); }
}

fn run(token: u32) {
  let n = p.streams;
  store_all_pre(token);
  for (var j = 0u; j < n; j++) {
    store_post(token * n + j, 2 * sigmoid(logit_of(token, 1, n + j)));
    softmax_row(token, j);
  }
  // Columns, then rows and columns in turn.
  for (var sweep = 1u; sweep < 2 * p.iterations; sweep++) {
    let steps = select(vec2u(n, 1), vec2u(1, n), sweep % 2 == 1);
    for (var line = 0u; line < n; line++) { normalize_line(token * n * n + line * steps.x, steps.y); }
  }
}`;

export const hyper_weights = builtin<'hyper_weights'>(({ tokens, streams, iterations, eps, pre_only }) => ({
  code: pre_only ? PRE_ONLY : ALL,
  items: tokens,
  sizes: { streams, iterations },
  reals: { eps },
}));
