import { builtin } from '../builtin.ts';
import { lanesFor } from '../shader/team.ts';

/** The columns that one team searches. A longer row is split, and a second dispatch picks among the winners. */
const SPAN = 1024;

const BEST = /* wgsl */ `
// Among equal keys the highest rank wins. The mask makes a column its rank and back.
struct Candidate { key: u32, rank: u32 }

fn better(a: Candidate, b: Candidate) -> Candidate {
  if (b.key > a.key || (b.key == a.key && b.rank > a.rank)) { return b; }
  return a;
}

fn candidate_at(row: u32, column: u32) -> Candidate {
  return Candidate(sort_key(load_x(row * p.x_step + column)), column ^ p.rank_mask);
}

fn winner(own: Candidate) -> u32 {
  let key = team_max_u32(own.key);
  return team_max_u32(select(0, own.rank, own.key == key)) ^ p.rank_mask;
}`;

const SEARCH = /* wgsl */ `${BEST}

fn run(item: u32) {
  let first = item % p.spans * ${SPAN};
  var best = Candidate();
  for (var column = first + lane; column < min(p.cols, first + ${SPAN}); column += LANES) {
    best = better(best, candidate_at(item / p.spans, column));
  }
  let column = winner(best);
  if (lane != 0) { return; }
  if (p.spans == 1) {
    store_index(item, i32(column));
  } else {
    // The offset keeps it exact as a float.
    scratch[item].x = f32(column - first);
  }
}`;

const JOIN = /* wgsl */ `${BEST}

fn run(row: u32) {
  var best = Candidate();
  for (var span = lane; span < p.spans; span += LANES) {
    best = better(best, candidate_at(row, span * ${SPAN} + u32(scratch[row * p.spans + span].x)));
  }
  let column = winner(best);
  if (lane == 0) { store_index(row, i32(column)); }
}`;

export const argmax = builtin<'argmax'>(({ rows, cols, ties }) => {
  const spans = Math.ceil(cols / SPAN);
  const sizes = { cols, spans, rank_mask: ties === 'highest' ? 0 : 0xffffffff };
  const search = { code: SEARCH, items: rows * spans, lanes: 256, sizes, scratch: spans === 1 ? 1 : rows * spans };
  return spans === 1 ? search : [search, { code: JOIN, items: rows, lanes: 256, sizes }];
});

const GIVEN_LENGTH = /* wgsl */ `
fn length_of(row: u32) -> u32 { return u32(load_lengths(row)); }`;

const FULL_LENGTH = /* wgsl */ `
fn length_of(row: u32) -> u32 { return p.cols; }`;

/** Finds the k-th largest key bit by bit, then lists the columns above it and enough of those that equal it. */
const TOP_K = /* wgsl */ `
// For each lane, its columns above the cut and at the cut.
var<team> counts: array<vec2u, LANES>;

// Columns are visited in the order in which they win ties.
fn column_at(row: u32, place: u32) -> u32 { return select(place, length_of(row) - 1 - place, p.highest_wins == 1); }

fn key_at(row: u32, place: u32) -> u32 { return sort_key(load_x(row * p.x_step + column_at(row, place))); }

fn key_at_cut(row: u32, taken: u32) -> u32 {
  var cut = 0u;
  for (var bit = 0x80000000u; bit > 0; bit >>= 1) {
    var reached = 0u;
    for (var place = lane; place < length_of(row); place += LANES) {
      reached += u32(key_at(row, place) >= (cut | bit));
    }
    cut |= select(0, bit, team_sum_u32(reached) >= taken);
  }
  return cut;
}

fn run(row: u32) {
  let taken = min(p.k, length_of(row));
  let cut = key_at_cut(row, taken);
  let share = ceil_div(length_of(row), LANES);
  let end = min(length_of(row), (lane + 1) * share);
  var own = vec2u();
  for (var place = lane * share; place < end; place++) {
    let key = key_at(row, place);
    own += vec2u(u32(key > cut), u32(key == cut));
  }
  counts[lane] = own;
  // The next slot for a column above the cut, and for one at the cut.
  var next = vec2u(0, team_sum_u32(own.x));
  team_sync();
  for (var earlier = 0u; earlier < lane; earlier++) { next += counts[earlier]; }
  for (var place = lane * share; place < end; place++) {
    let key = key_at(row, place);
    let slot = select(next.y, next.x, key > cut);
    if (key >= cut && slot < taken) { store_indices(row * p.k + slot, i32(column_at(row, place))); }
    next += vec2u(u32(key > cut), u32(key == cut));
  }
  for (var slot = taken + lane; slot < p.k; slot += LANES) { store_indices(row * p.k + slot, -1); }
}`;

export const top_k = builtin<'top_k'>(({ rows, cols, k, has_lengths, ties }) => ({
  code: (has_lengths ? GIVEN_LENGTH : FULL_LENGTH) + TOP_K,
  items: rows,
  lanes: lanesFor(cols),
  sizes: { cols, k, highest_wins: ties === 'highest' },
}));

const INDEXER_SCORES = /* wgsl */ `
fn score_of(token: u32, entry: u32) -> f32 {
  var score = 0.0;
  for (var head = 0u; head < p.heads; head++) {
    var products = vec4f();
    for (var column = 0u; column < p.head_dim; column += 4) {
      let query = quad_q((token * p.heads + head) * p.q_step, column, p.head_dim);
      products += query * quad_keys(entry * p.keys_step, column, p.head_dim);
    }
    score += load_weights(token * p.weights_step + head) * max(0, dot(products, vec4f(1)));
  }
  return p.scale * score;
}

fn run(index: u32) {
  let token = index / p.entries;
  let entry = index % p.entries;
  var score = 0.0;
  if (i32(entry) < load_lengths(token)) { score = score_of(token, entry); }
  store_scores(token * p.scores_step + entry, score);
}`;

export const indexer_scores = builtin<'indexer_scores'>(({ tokens, heads, head_dim, entries, scale }) => ({
  code: INDEXER_SCORES,
  items: tokens * entries,
  sizes: { heads, head_dim, entries },
  reals: { scale },
}));
