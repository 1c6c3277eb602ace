import { builtin } from '../builtin.ts';
import { lanesFor } from '../shader/team.ts';

/** The maximum is taken off before scaling, which is exact for nearby logits however large they are. */
const SOFTMAX = /* wgsl */ `
fn run(row: u32) {
  let start = row * p.x_step;
  var highest = LOWEST;
  for (var column = lane; column < p.cols; column += LANES) { highest = max(highest, load_x(start + column)); }
  highest = team_max(highest);
  var total = 0.0;
  for (var column = lane; column < p.cols; column += LANES) {
    total += decay(p.scale * (load_x(start + column) - highest));
  }
  total = team_sum(total);
  for (var column = lane; column < p.cols; column += LANES) {
    store_y(row * p.y_step + column, decay(p.scale * (load_x(start + column) - highest)) / total);
  }
}`;

/** A mask and a sink come after the scale. The weight of −∞ is 0, as `highest` is finite even in a wholly hidden row. */
function softmaxWith(hasMask: boolean, hasSinks: boolean): string {
  return /* wgsl */ `
fn score(row: u32, column: u32) -> f32 {
  return p.scale * load_x(row * p.x_step + column) ${hasMask ? '+ load_mask(row * p.mask_step + column)' : ''};
}

fn run(row: u32) {
  var highest = ${hasSinks ? 'max(load_sinks(row), LOWEST)' : 'LOWEST'};
  for (var column = lane; column < p.cols; column += LANES) { highest = max(highest, score(row, column)); }
  highest = team_max(highest);
  var total = 0.0;
  for (var column = lane; column < p.cols; column += LANES) { total += decay(score(row, column) - highest); }
  total = team_sum(total) ${hasSinks ? '+ decay(load_sinks(row) - highest)' : ''};
  let divisor = select(1, total, total > 0);
  for (var column = lane; column < p.cols; column += LANES) {
    store_y(row * p.y_step + column, decay(score(row, column) - highest) / divisor);
  }
}`;
}

export const softmax = builtin<'softmax'>(({ rows, cols, scale, has_mask, has_sinks }) => ({
  code: has_mask || has_sinks ? softmaxWith(has_mask, has_sinks) : SOFTMAX,
  items: rows,
  lanes: lanesFor(cols),
  sizes: { cols },
  reals: { scale },
}));

/** WGSL has no literal for −∞, so it is told and written by its bits. */
const STORE_LSE = /* wgsl */ `
  if (column == 0) {
    let lse = highest + log(max(total, 1)) / p.unit;
    put_lse(token * p.lse_step + head, select(MINUS_INFINITY, bitcast<u32>(lse), total > 0));
  }`;

/** An item is an element of y. `unit` is the natural logarithm of the base. */
function merge(hasLse: boolean): string {
  return /* wgsl */ `
const MINUS_INFINITY = 0xff800000u;

fn run(item: u32) {
  let column = item % p.head_dim;
  let head = item / p.head_dim % p.heads;
  let token = item / p.head_dim / p.heads;
  var highest = LOWEST;
  for (var part = 0u; part < p.parts; part++) {
    highest = max(highest, load_part_lse((part * p.tokens + token) * p.part_lse_step + head));
  }
  var total = 0.0;
  var sum = 0.0;
  for (var part = 0u; part < p.parts; part++) {
    let query = part * p.tokens + token;
    if (bits_part_lse(query * p.part_lse_step + head) == MINUS_INFINITY) { continue; }
    let weight = decay(p.unit * (load_part_lse(query * p.part_lse_step + head) - highest));
    total += weight;
    sum += weight * load_part_y((query * p.heads + head) * p.part_y_step + column);
  }
  store_y((token * p.heads + head) * p.y_step + column, sum / select(1, total, total > 0));
  ${hasLse ? STORE_LSE : ''}
}`;
}

export const merge_attention = builtin<'merge_attention'>(({ parts, tokens, heads, head_dim, has_lse, lse_base }) => ({
  code: merge(has_lse),
  items: tokens * heads * head_dim,
  sizes: { parts, tokens, heads, head_dim },
  reals: { unit: lse_base === 'e' ? 1 : Math.LN2 },
}));
