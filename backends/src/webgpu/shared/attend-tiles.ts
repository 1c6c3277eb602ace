import { type Options, scored, valueStart } from './attend-options.ts';

/**
 * A team takes four query heads that share their keys, one in each component of a vec4f, and a split of the keys.
 * Its part of `scratch` holds the highest score, the sum of weights, and then the weighted values, by dimension.
 */
export const LAYOUT = /* wgsl */ `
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

fn part_start(bundle: u32, split: u32) -> u32 { return (bundle * p.splits + split) * (2 + p.value_dim); }`;

/** Keys that a team scores before it weighs their values. */
export const TILE = 64;
const BAND = 32;
/** Head sizes that get a pipeline of their own, without loops, so that a lane has many loads under way at once. */
const UNROLLED_HEAD_DIMS = [64, 128, 256];

interface Tiling extends Options {
  readonly head_dim: number;
  readonly lanes: number;
}

function fourRows(operand: string, headDim: string): string {
  return /* wgsl */ `
fn four_${operand}_rows(starts: vec4u, column: u32) -> mat4x4f {
  return mat4x4f(
    quad_${operand}(starts.x, column, ${headDim}),
    quad_${operand}(starts.y, column, ${headDim}),
    quad_${operand}(starts.z, column, ${headDim}),
    quad_${operand}(starts.w, column, ${headDim}),
  );
}`;
}

function innerLoops({ head_dim, lanes }: Tiling): Record<'headDim' | 'scoreSteps' | 'valueSteps', string> {
  const score = (column: string): string => `scores += score_four(queries, starts, ${column});`;
  const weigh = (slot: string): string => `sums += weigh_four(${slot}, column);`;
  if (!UNROLLED_HEAD_DIMS.includes(head_dim)) {
    return {
      headDim: 'p.head_dim',
      scoreSteps: `for (var column = 4 * sharer; column < p.head_dim; column += 4 * SHARERS) { ${score('column')} }`,
      valueSteps: `for (var slot = lane / BAND * 4; slot < count; slot += 4 * BANDS) { ${weigh('slot')} }`,
    };
  }
  const unroll = (end: number, stride: number, step: (start: number) => string): string =>
    Array.from({ length: end / stride }, (_, index) => step(index * stride)).join('\n');
  return {
    headDim: `${head_dim}u`,
    scoreSteps: unroll(head_dim, (16 * lanes) / TILE, (start) => score(`${start} + 4 * sharer`)),
    valueSteps: unroll(TILE, (4 * lanes) / BAND, (start) => weigh(`${start} + lane / BAND * 4`)),
  };
}

/** An online softmax over one split of the keys, a tile at a time. */
export function tilesCode(tiling: Tiling): string {
  const [keys, values] = tiling.cache;
  const { headDim, scoreSteps, valueSteps } = innerLoops(tiling);
  const valueDim = tiling.hasValueDim ? 'p.value_dim' : headDim;
  const widths = Object.entries({ q: headDim, [keys]: headDim, [values]: valueDim });
  const loaders = widths.map(([operand, width]) => fourRows(operand, width));
  const ifMasked = (code: string): string => (tiling.hasMask ? code : '');
  return /* wgsl */ `${LAYOUT}${loaders.join('')}

const TILE = ${TILE}u;
// For scores, this many lanes share the dimensions of four keys.
const SHARERS = 4 * LANES / TILE;
// For values, the lanes form bands. A band covers neighbouring dimensions, and takes its turn of the keys.
const BAND = ${BAND}u;
const BANDS = LANES / BAND;

var<team> key_starts: array<u32, TILE>;
// What each lane has summed: first of the scores, then of the values. The odd pitch spreads it over the memory's banks.
var<team> shares: array<vec4f, (TILE + 1) * SHARERS + 4>;
var<team> weights: array<vec4f, TILE>;
${ifMasked('var<team> biases: array<f32, TILE>;')}

fn four_starts(slot: u32) -> vec4u {
  return vec4u(key_starts[slot], key_starts[slot + 1], key_starts[slot + 2], key_starts[slot + 3]);
}

fn score_four(queries: vec4u, starts: vec4u, column: u32) -> mat4x4f {
  return transpose(four_q_rows(queries, column)) * four_${keys}_rows(starts, column);
}

fn score_tile(queries: vec4u, count: u32) {
  let sharer = lane % SHARERS;
  for (var slot = lane / SHARERS * 4; slot < count; slot += LANES / SHARERS * 4) {
    let listed = four_starts(slot);
    let starts = select(listed, vec4u(), listed == vec4u(NO_KEY));
    var scores = mat4x4f();
    ${scoreSteps}
    for (var key = 0u; key < 4; key++) { shares[sharer * (TILE + 1) + slot + key] = scores[key]; }
  }
}

// Leaves the scores in weights, and returns the highest.
fn join_scores() -> vec4f {
  var highest = vec4f(LOWEST);
  for (var slot = lane; slot < TILE; slot += LANES) {
    var score = vec4f();
    for (var sharer = 0u; sharer < SHARERS; sharer++) { score += shares[sharer * (TILE + 1) + slot]; }
    weights[slot] = select(${scored(tiling, 'score')}${ifMasked(' + biases[slot]')}, vec4f(LOWEST), key_starts[slot] == NO_KEY);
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
fn weigh_four(slot: u32, column: u32) -> mat4x4f {
  let starts = four_starts(slot);
  let empty = starts == vec4u(NO_KEY);
  let loaded = transpose(four_${values}_rows(${valueStart(tiling, 'select(starts, vec4u(), empty)')}, column));
  // A zero weight is not enough: a row that is not listed may hold NaN.
  let values = mat4x4f(
    select(loaded[0], vec4f(), empty),
    select(loaded[1], vec4f(), empty),
    select(loaded[2], vec4f(), empty),
    select(loaded[3], vec4f(), empty),
  );
  return mat4x4f(weights[slot], weights[slot + 1], weights[slot + 2], weights[slot + 3]) * values;
}

fn weigh_values(column: u32, count: u32) -> mat4x4f {
  var sums = mat4x4f();
  ${valueSteps}
  return sums;
}

fn add_values(start: u32, count: u32, kept: vec4f, is_first_tile: bool) {
  for (var first = 0u; first < ${valueDim}; first += 4 * BAND) {
    let sums = weigh_values(min(first + lane % BAND * 4, (${valueDim} - 1) & ~3u), count);
    for (var d = 0u; d < 4; d++) { shares[d * (LANES + 1) + lane] = sums[d]; }
    team_sync();
    for (var d = lane; d < min(4 * BAND, ${valueDim} - first); d += LANES) {
      var sum = vec4f();
      if (!is_first_tile) { sum = kept * scratch[start + first + d]; }
      for (var band = 0u; band < BANDS; band++) { sum += shares[d % 4 * (LANES + 1) + band * BAND + d / 4]; }
      scratch[start + first + d] = sum;
    }
    team_sync();
  }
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
      key_starts[slot] = select(NO_KEY, key_start(heads.kv_head, min(tile + slot, end - 1)), slot < count);
      ${ifMasked(`biases[slot] = bias_of(heads.token, min(tile + slot, end - 1));
      if (biases[slot] == LOWEST) { key_starts[slot] = NO_KEY; }`)}
    }
    team_sync();
    score_tile(query_rows(heads) * p.q_step, count);
    team_sync();
    let raised = max(highest, join_scores());
    let kept = select(decay4(highest - raised), vec4f(1), highest == raised);
    total = total * kept + weigh_scores(raised);
    highest = raised;
    team_sync();
    add_values(part + 2, count, kept, tile == begin);
  }
  if (lane == 0) {
    scratch[part] = highest;
    scratch[part + 1] = total;
  }
}`;
}
