import { builtin } from '../builtin.ts';
import { DELTA_BLOCKS, DELTA_BLOCKS_CODE } from '../shared/delta-blocks.ts';
import { listedSequences, listSequences, ONE_SEQUENCE } from '../shared/state-pool.ts';

const DELTA_GATES = /* wgsl */ `
fn run(index: u32) {
  let token = index / p.heads;
  let head = index % p.heads;
  var rate = load_rate(head);
  if (p.rate_is_log == 1) { rate = -exp(rate); }
  store_log_decay(token * p.log_decay_step + head, rate * softplus(load_a(token * p.a_step + head) + load_dt_bias(head)));
  store_beta(token * p.beta_step + head, sigmoid(load_b(token * p.b_step + head)));
}`;

export const delta_gates = builtin<'delta_gates'>(({ tokens, heads, rate_form }) => ({
  code: DELTA_GATES,
  items: tokens * heads,
  sizes: { heads, rate_is_log: rate_form === 'log' },
}));

const DELTA_PLACES = /* wgsl */ `
fn state_row(matrix: u32, index: u32) -> u32 { return (matrix * p.key_dim + index) * p.state_step; }

fn key_row(token: u32, head: u32) -> u32 {
  return token * p.key_heads + select(head / (p.value_heads / p.key_heads), head % p.key_heads, p.tiled == 1);
}

fn run(item: u32) {
  let own = sequence_at(item / p.sequence_items);
  if (own.start < own.end) { run_sequence(own, item % p.sequence_items); }
}`;

/** Columns of the state are independent. A team takes four of them, and each lane keeps to its own rows. */
const DELTA_BY_TOKEN = /* wgsl */ `
fn store_quad(start: u32, column: u32, quad: vec4f) {
  for (var d = 0u; d < min(4, p.value_dim - column); d++) { store_state(start + column + d, quad[d]); }
}

fn step_token(token: u32, head: u32, matrix: u32, column: u32) {
  let key = key_row(token, head);
  let row = token * p.value_heads + head;
  let kept = decay(load_log_decay(token * p.log_decay_step + head));
  var recalled = vec4f();
  for (var index = lane; index < p.key_dim; index += LANES) {
    recalled += kept * quad_state(state_row(matrix, index), column, p.value_dim) * load_k(key * p.k_step + index);
  }
  let beta = load_beta(token * p.beta_step + head);
  let delta = beta * (quad_v(row * p.v_step, column, p.value_dim) - team_sum4(recalled));
  var answer = vec4f();
  for (var index = lane; index < p.key_dim; index += LANES) {
    let start = state_row(matrix, index);
    let state = kept * quad_state(start, column, p.value_dim) + load_k(key * p.k_step + index) * delta;
    store_quad(start, column, state);
    answer += state * load_q(key * p.q_step + index);
  }
  let y = p.scale * team_sum4(answer);
  for (var d = lane; d < min(4, p.value_dim - column); d += LANES) { store_y(row * p.y_step + column + d, y[d]); }
}

fn run_sequence(own: Sequence, item: u32) {
  let quads = ceil_div(p.value_dim, 4);
  let head = item / quads;
  let column = item % quads * 4;
  let matrix = own.slot * p.value_heads + head;
  if (!own.has_state) {
    for (var index = lane; index < p.key_dim; index += LANES) { store_quad(state_row(matrix, index), column, vec4f()); }
  }
  for (var token = own.start; token < own.end; token++) { step_token(token, head, matrix, column); }
}`;

export const gated_delta_rule = builtin<'gated_delta_rule'>((params, { teamwork }) => {
  const { tokens, key_heads, value_heads, key_dim, value_dim, head_order, scale, batched } = params;
  const seqs = batched ? params.seqs : 1;
  // A batch of decodes has no sequence that could fill a block.
  const mayFillBlock = tokens - (seqs - 1) >= DELTA_BLOCKS.tokens;
  const inBlocks = teamwork !== 'solo' && mayFillBlock && key_dim <= DELTA_BLOCKS.maxKeyDim;
  const { columns, lanes } = inBlocks ? DELTA_BLOCKS : { columns: 4, lanes: 32 };
  const sequence_items = value_heads * Math.ceil(value_dim / columns);
  const code = DELTA_PLACES + (inBlocks ? DELTA_BLOCKS_CODE : DELTA_BY_TOKEN);
  const launch = {
    items: seqs * sequence_items,
    lanes,
    sizes: { tokens, key_heads, value_heads, key_dim, value_dim, tiled: head_order === 'tiled', sequence_items },
    reals: { scale },
  };
  if (!batched) return { ...launch, code: ONE_SEQUENCE + code };
  return [listSequences(seqs), { ...launch, code: listedSequences(teamwork) + code, scratch: seqs }];
});

const KV_COMPRESS = /* wgsl */ `
struct Slot { logit: f32, value: f32 }

// With overlap, positions of the closing block give their second half, and those of the block before their first.
fn slot_at(position: u32, block_start: u32, channel: u32) -> Slot {
  let column = channel + select(0, p.overlap * p.width, position >= block_start);
  let row = position % p.ring;
  let logit = load_logits(row * p.logits_step + column) + load_ape(position % p.rate * p.ape_step + column);
  return Slot(logit, load_values(row * p.values_step + column));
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
  store_y(index / p.width * p.y_step + index % p.width, y);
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
  for (var j = 0u; j < p.streams; j++) { store_pre(token * p.pre_step + j, sigmoid(logit_of(token, 0, j)) + p.eps); }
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
    store_mix((token * n + row) * p.mix_step + j, decay(logit_of(token, 2, first + j) - highest) / total + p.eps);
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
    store_post(token * p.post_step + j, 2 * sigmoid(logit_of(token, 1, n + j)));
    softmax_row(token, j);
  }
  // Columns, then rows and columns in turn.
  for (var sweep = 1u; sweep < 2 * p.iterations; sweep++) {
    let steps = select(vec2u(p.mix_step, 1), vec2u(1, p.mix_step), sweep % 2 == 1);
    for (var line = 0u; line < n; line++) { normalize_line(token * n * p.mix_step + line * steps.x, steps.y); }
  }
}`;

export const hyper_weights = builtin<'hyper_weights'>(({ tokens, streams, iterations, eps, pre_only }) => ({
  code: pre_only ? PRE_ONLY : ALL_WEIGHTS,
  items: tokens,
  sizes: { streams, iterations },
  reals: { eps },
}));
