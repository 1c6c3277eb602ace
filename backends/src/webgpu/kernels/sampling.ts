import { builtin } from '../builtin.ts';
import { lanesFor } from '../shader/team.ts';

/**
 * Finds the least key that stays bit by bit, by counts and then by weights. A lane reads and writes its own
 * columns only.
 */
const FILTER_LOGITS = /* wgsl */ `
const MINUS_INFINITY_KEY = 0x00800000u;

// exp((logit − top) / temperature), or 0 if min-p came first and removed it.
// A mask is told by its bits, and is never computed with.
fn weight_of(logit: f32, top: f32) -> f32 {
  if (sort_key(logit) <= MINUS_INFINITY_KEY) { return 0; }
  let weight = decay(max(logit - top, -128 * p.temperature) / p.temperature);
  return select(weight, 0, weight < p.first_min_p && logit < top);
}

// The count of the logits whose key is at least this, or their weight.
fn reaching(row: u32, key: u32, top: f32, by_weight: bool) -> f32 {
  var own = 0.0;
  for (var column = lane; column < p.cols; column += LANES) {
    let logit = load_x(row * p.x_step + column);
    if (sort_key(logit) < key) { continue; }
    if (by_weight) { own += weight_of(logit, top); } else { own += 1; }
  }
  return team_sum(own);
}

// The highest key that is reached by as much as the goal, among the keys from least on.
fn key_at_cut(row: u32, least: u32, goal: f32, top: f32, by_weight: bool) -> u32 {
  var cut = 0u;
  for (var bit = 0x80000000u; bit > 0; bit >>= 1) {
    cut |= select(0, bit, reaching(row, max(cut | bit, least), top, by_weight) >= goal);
  }
  return max(cut, least);
}

fn run(row: u32) {
  var own_top = LOWEST;
  for (var column = lane; column < p.cols; column += LANES) { own_top = max(own_top, load_x(row * p.x_step + column)); }
  let top = team_max(own_top);
  var cut = MINUS_INFINITY_KEY + 1;
  if (p.top_k > 0 && p.top_k < p.cols) { cut = key_at_cut(row, cut, f32(p.top_k), top, false); }
  if (p.top_p < 1) { cut = key_at_cut(row, cut, p.top_p * reaching(row, cut, top, true), top, true); }
  for (var column = lane; column < p.cols; column += LANES) {
    let logit = load_x(row * p.x_step + column);
    let stays = logit == top || (sort_key(logit) >= cut && weight_of(logit, top) >= p.min_p);
    let quotient = select(logit / p.temperature, logit, p.temperature == 1);
    store_y(row * p.y_step + column, bitcast<f32>(select(p.minus_infinity, bitcast<u32>(quotient), stays)));
  }
}`;

export const filter_logits = builtin<'filter_logits'>(
  ({ rows, cols, temperature, top_k, top_p, min_p, min_p_first }) => ({
    code: FILTER_LOGITS,
    items: rows,
    lanes: lanesFor(cols),
    // WGSL refuses a constant that is infinite.
    sizes: { cols, top_k, minus_infinity: 0xff800000 },
    reals: { temperature, top_p, min_p, first_min_p: min_p_first ? min_p : 0 },
  }),
);
