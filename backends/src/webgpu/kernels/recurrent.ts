import { builtin } from '../builtin.ts';
import { DELTA_BLOCKS, DELTA_BLOCKS_CODE } from '../shared/delta-blocks.ts';

const DELTA_GATES = /* wgsl */ `
fn run(index: u32) {
  let head = index % p.heads;
  var rate = load_rate(head);
  if (p.rate_is_log == 1) { rate = -exp(rate); }
  store_log_decay(index, rate * softplus(load_a(index) + load_dt_bias(head)));
  store_beta(index, sigmoid(load_b(index)));
}`;

export const delta_gates = builtin<'delta_gates'>(({ tokens, heads, rate_form }) => ({
  code: DELTA_GATES,
  items: tokens * heads,
  sizes: { heads, rate_is_log: rate_form === 'log' },
}));

const DELTA_PLACES = /* wgsl */ `
fn state_row(head: u32, index: u32) -> u32 { return (head * p.key_dim + index) * p.value_dim; }

fn key_start(token: u32, head: u32) -> u32 {
  let key_head = select(head / (p.value_heads / p.key_heads), head % p.key_heads, p.tiled == 1);
  return (token * p.key_heads + key_head) * p.key_dim;
}`;

const DELTA_RULE_IN_BLOCKS = DELTA_PLACES + DELTA_BLOCKS_CODE;

/** Columns of the state are independent. A team takes four of them, and each lane keeps to its own rows. */
const GATED_DELTA_RULE = /* wgsl */ `${DELTA_PLACES}

fn step_token(token: u32, head: u32, column: u32) {
  let key = key_start(token, head);
  let row = token * p.value_heads + head;
  let width = min(4, p.value_dim - column);
  let kept = decay(load_log_decay(row));
  var recalled = vec4f();
  for (var index = lane; index < p.key_dim; index += LANES) {
    recalled += kept * quad_state(state_row(head, index), column, p.value_dim) * load_k(key + index);
  }
  let delta = load_beta(row) * (quad_v(row * p.value_dim, column, p.value_dim) - team_sum4(recalled));
  var answer = vec4f();
  for (var index = lane; index < p.key_dim; index += LANES) {
    let start = state_row(head, index);
    let state = kept * quad_state(start, column, p.value_dim) + load_k(key + index) * delta;
    for (var d = 0u; d < width; d++) { store_state(start + column + d, state[d]); }
    answer += state * load_q(key + index);
  }
  let y = p.scale * team_sum4(answer);
  for (var d = lane; d < width; d += LANES) { store_y(row * p.value_dim + column + d, y[d]); }
}

fn run(item: u32) {
  let quads = ceil_div(p.value_dim, 4);
  for (var token = 0u; token < p.tokens; token++) { step_token(token, item / quads, item % quads * 4); }
}`;

export const gated_delta_rule = builtin<'gated_delta_rule'>((params, { teamwork }) => {
  const { tokens, key_heads, value_heads, key_dim, value_dim, head_order, scale } = params;
  const inBlocks = teamwork !== 'solo' && tokens >= DELTA_BLOCKS.tokens && key_dim <= DELTA_BLOCKS.maxKeyDim;
  const { columns, lanes } = inBlocks ? DELTA_BLOCKS : { columns: 4, lanes: 32 };
  return {
    code: inBlocks ? DELTA_RULE_IN_BLOCKS : GATED_DELTA_RULE,
    items: value_heads * Math.ceil(value_dim / columns),
    lanes,
    sizes: { tokens, key_heads, value_heads, key_dim, value_dim, tiled: head_order === 'tiled' },
    reals: { scale },
  };
});

const KV_COMPRESS = /* wgsl */ `
struct Slot { logit: f32, value: f32 }

// With overlap, positions of the closing block give their second half, and those of the block before their first.
fn slot_at(position: u32, block_start: u32, channel: u32) -> Slot {
  let column = channel + select(0, p.overlap * p.width, position >= block_start);
  let at = position % p.ring * p.values_step + column;
  return Slot(load_logits(at) + load_ape(position % p.rate * p.ape_step + column), load_values(at));
}

fn pooled(end: u32, channel: u32) -> f32 {
  let block_start = end - p.rate;
  let first = block_start - min(block_start, p.overlap * p.rate);
  var highest = LOWEST;
  for (var position = first; position < end; position++) {
    highest = max(highest, slot_at(position, block_start, channel).logit);
  }
  var total = 0.0;
  var sum = 0.0;
  for (var position = first; position < end; position++) {
    let slot = slot_at(position, block_start, channel);
    let weight = decay(slot.logit - highest);
    total += weight;
    sum += weight * slot.value;
  }
  return sum / total;
}

fn run(index: u32) {
  let end = u32(load_positions(index / p.width) + 1);
  var y = 0.0;
  if (end > 0 && end % p.rate == 0) { y = pooled(end, index % p.width); }
  store_y(index, y);
}`;

export const kv_compress = builtin<'kv_compress'>(({ tokens, rate, width, ring, overlap }) => ({
  code: KV_COMPRESS,
  items: tokens * width,
  sizes: { rate, width, ring, overlap },
}));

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
const ALL_WEIGHTS = /* wgsl */ `${PRE}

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
  code: pre_only ? PRE_ONLY : ALL_WEIGHTS,
  items: tokens,
  sizes: { streams, iterations },
  reals: { eps },
}));
