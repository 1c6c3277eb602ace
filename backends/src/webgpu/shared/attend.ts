import type { Dispatch, PlanContext } from '../builtin.ts';

/** Keys that a team scores before it weighs their values. */
const TILE = 32;
/** Enough teams to fill a large GPU. With fewer queries than this, their keys are split among teams. */
const BUSY_TEAMS = 4096;

/**
 * A team takes four query heads that share their keys, one in each component of a vec4f, and a split of the keys.
 * Its part of `scratch` holds the highest score, the sum of weights, and then the weighted values, by dimension.
 */
const LAYOUT = /* wgsl */ `
struct Heads { token: u32, kv_head: u32, first: u32, count: u32 }

fn heads_of(bundle: u32) -> Heads {
  let per_kv_head = ceil_div(p.group, 4);
  let within = bundle % per_kv_head * 4;
  let kv_head = bundle / per_kv_head % p.kv_heads;
  return Heads(bundle / per_kv_head / p.kv_heads, kv_head, kv_head * p.group + within, min(4, p.group - within));
}

fn query_rows(heads: Heads) -> vec4u {
  return heads.token * p.kv_heads * p.group + heads.first + min(vec4u(0, 1, 2, 3), vec4u(heads.count - 1));
}

fn part_start(bundle: u32, split: u32) -> u32 { return (bundle * p.splits + split) * (2 + 4 * ceil_div(p.head_dim, 4)); }`;

function partials(keys: string, values: string): string {
  const four = (operand: string): string => /* wgsl */ `
fn four_${operand}_rows(starts: vec4u, column: u32) -> mat4x4f {
  return mat4x4f(
    quad_${operand}(starts.x, column, p.head_dim),
    quad_${operand}(starts.y, column, p.head_dim),
    quad_${operand}(starts.z, column, p.head_dim),
    quad_${operand}(starts.w, column, p.head_dim),
  );
}`;
  return /* wgsl */ `${LAYOUT}${[...new Set(['q', keys, values])].map(four).join('')}

const TILE = ${TILE}u;
// Lanes that share the dimensions of four keys.
const SHARERS = max(1, 4 * LANES / TILE);
const NO_KEY = 0xffffffffu;

var<team> key_starts: array<u32, TILE>;
var<team> shares: array<vec4f, TILE * SHARERS>;
var<team> weights: array<vec4f, TILE>;

fn four_starts(slot: u32) -> vec4u {
  return vec4u(key_starts[slot], key_starts[slot + 1], key_starts[slot + 2], key_starts[slot + 3]);
}

fn score_tile(queries: vec4u, count: u32) {
  let sharer = lane % SHARERS;
  for (var slot = lane / SHARERS * 4; slot < count; slot += LANES / SHARERS * 4) {
    let listed = four_starts(slot);
    let starts = select(listed, vec4u(), listed == vec4u(NO_KEY));
    var scores = mat4x4f();
    for (var column = 4 * sharer; column < p.head_dim; column += 4 * SHARERS) {
      scores += transpose(four_q_rows(queries, column)) * four_${keys}_rows(starts, column);
    }
    for (var key = 0u; key < 4; key++) { shares[(slot + key) * SHARERS + sharer] = scores[key]; }
  }
}

// Leaves the scores in weights, and returns the highest.
fn join_scores() -> vec4f {
  var highest = vec4f(LOWEST);
  for (var slot = lane; slot < TILE; slot += LANES) {
    var score = vec4f();
    for (var sharer = 0u; sharer < SHARERS; sharer++) { score += shares[slot * SHARERS + sharer]; }
    weights[slot] = select(p.scale * score, vec4f(LOWEST), key_starts[slot] == NO_KEY);
    highest = max(highest, weights[slot]);
  }
  return team_max4(highest);
}

// Turns the scores into weights, and returns their sum.
fn weigh_scores(highest: vec4f) -> vec4f {
  var total = vec4f();
  for (var slot = lane; slot < TILE; slot += LANES) {
    weights[slot] = select(decay4(weights[slot] - highest), vec4f(), key_starts[slot] == NO_KEY);
    total += weights[slot];
  }
  return team_sum4(total);
}

// Column d of the result is dimension column + d, for the four heads.
fn weigh_values(column: u32, count: u32) -> mat4x4f {
  var sums = mat4x4f();
  for (var slot = 0u; slot < count; slot += 4) {
    let starts = four_starts(slot);
    let empty = starts == vec4u(NO_KEY);
    let loaded = transpose(four_${values}_rows(select(starts, vec4u(), empty), column));
    // A zero weight is not enough: a row that is not listed may hold NaN.
    let values = mat4x4f(
      select(loaded[0], vec4f(), empty),
      select(loaded[1], vec4f(), empty),
      select(loaded[2], vec4f(), empty),
      select(loaded[3], vec4f(), empty),
    );
    sums += mat4x4f(weights[slot], weights[slot + 1], weights[slot + 2], weights[slot + 3]) * values;
  }
  return sums;
}

fn run(item: u32) {
  let split = item % p.splits;
  let heads = heads_of(item / p.splits);
  let part = part_start(item / p.splits, split);
  let slots = slots_of(heads.token);
  let share = ceil_div(slots.y - slots.x, p.splits * TILE) * TILE;
  let begin = slots.x + split * share;
  let end = min(slots.y, begin + share);
  var highest = vec4f(LOWEST);
  var total = vec4f();
  for (var tile = begin; tile < end; tile += TILE) {
    let count = min(TILE, end - tile);
    for (var slot = lane; slot < TILE; slot += LANES) {
      key_starts[slot] = select(NO_KEY, key_start(heads, min(tile + slot, end - 1)), slot < count);
    }
    team_sync();
    score_tile(query_rows(heads) * p.q_step, count);
    team_sync();
    let raised = max(highest, join_scores());
    let kept = select(decay4(highest - raised), vec4f(1), highest == raised);
    total = total * kept + weigh_scores(raised);
    highest = raised;
    team_sync();
    for (var column = 4 * lane; column < p.head_dim; column += 4 * LANES) {
      let sums = weigh_values(column, count);
      for (var d = 0u; d < 4; d++) {
        var sum = sums[d];
        if (tile != begin) { sum += kept * scratch[part + 2 + column + d]; }
        scratch[part + 2 + column + d] = sum;
      }
    }
    team_sync();
  }
  if (lane == 0) {
    scratch[part] = highest;
    scratch[part + 1] = total;
  }
}`;
}

const SINKS = /* wgsl */ `
fn sinks_of(heads: Heads) -> vec4f {
  let at = query_rows(heads) % (p.kv_heads * p.group);
  return vec4f(load_sinks(at.x), load_sinks(at.y), load_sinks(at.z), load_sinks(at.w));
}`;

const NO_SINKS = /* wgsl */ `
fn sinks_of(heads: Heads) -> vec4f { return vec4f(LOWEST); }`;

/** Joins the splits, for four dimensions of four heads. The sink is one more score, with no value. */
const MERGE = /* wgsl */ `${LAYOUT}

fn run(item: u32) {
  let quads = ceil_div(p.head_dim, 4);
  let bundle = item / quads;
  let column = item % quads * 4;
  let heads = heads_of(bundle);
  let sinks = sinks_of(heads);
  var highest = sinks;
  for (var split = lane; split < p.splits; split += LANES) { highest = max(highest, scratch[part_start(bundle, split)]); }
  highest = team_max4(highest);
  var total = vec4f();
  var sums = array<vec4f, 4>();
  for (var split = lane; split < p.splits; split += LANES) {
    let part = part_start(bundle, split);
    // A split without keys has written no values.
    if (all(scratch[part + 1] == vec4f())) { continue; }
    let weight = decay4(scratch[part] - highest);
    total += weight * scratch[part + 1];
    for (var d = 0u; d < 4; d++) { sums[d] += weight * scratch[part + 2 + column + d]; }
  }
  total = team_sum4(total) + decay4(sinks - highest);
  let rows = query_rows(heads);
  for (var d = 0u; d < min(4, p.head_dim - column); d++) {
    let y = team_sum4(sums[d]) / total;
    for (var head = lane; head < heads.count; head += LANES) { store_y(rows[head] * p.y_step + column + d, y[head]); }
  }
}`;

/** `slots_of` for a causal mask with an optional window, where a slot is a position. */
export const CAUSAL_SLOTS = /* wgsl */ `
fn slots_of(token: u32) -> vec2u {
  let end = p.cache_len + token + 1;
  return vec2u(select(0, end - p.window, p.window > 0 && end > p.window), end);
}`;

interface Attention {
  readonly tokens: number;
  readonly heads: number;
  readonly kv_heads: number;
  readonly head_dim: number;
  readonly scale: number;
  /** The most slots that a query can have, on any run. */
  readonly mostSlots: number;
  /** The operands that hold the keys and the values. */
  readonly cache: readonly [string, string];
  /** WGSL for `slots_of(token)`, a range, and `key_start(heads, slot)`, an element of the cache or `NO_KEY`. */
  readonly addressing: string;
  /** What `addressing` reads of `p`. */
  readonly sizes: Readonly<Record<string, number>>;
}

/** Online softmax over splits of the keys, then a merge. */
export function attend(attention: Attention, { views }: PlanContext): Dispatch[] {
  const { tokens, heads, kv_heads, head_dim, scale, mostSlots, cache, addressing } = attention;
  const group = heads / kv_heads;
  const bundles = tokens * kv_heads * Math.ceil(group / 4);
  const splits = Math.max(1, Math.min(Math.ceil(mostSlots / TILE), Math.floor(BUSY_TEAMS / bundles)));
  const quads = Math.ceil(head_dim / 4);
  const sizes = { kv_heads, group, head_dim, splits };
  return [
    {
      code: addressing + partials(...cache),
      items: bundles * splits,
      lanes: 32,
      sizes: { ...sizes, ...attention.sizes },
      reals: { scale },
      scratch: bundles * splits * (2 + 4 * quads),
    },
    { code: (views.sinks ? SINKS : NO_SINKS) + MERGE, items: bundles * quads, lanes: splits > 4 ? 32 : 1, sizes },
  ];
}
