import { builtin } from '../builtin.ts';
import { lanesFor } from '../shader/team.ts';

const GIVEN_LENGTH = /* wgsl */ `
fn length_of(row: u32) -> u32 { return u32(load_lengths(row)); }`;

const FULL_LENGTH = /* wgsl */ `
fn length_of(row: u32) -> u32 { return p.cols; }`;

/** Finds the k-th largest key bit by bit, then lists the columns above it and enough of those that equal it. */
const RUN = /* wgsl */ `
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
  code: (has_lengths ? GIVEN_LENGTH : FULL_LENGTH) + RUN,
  items: rows,
  lanes: lanesFor(cols),
  sizes: { cols, k, highest_wins: ties === 'highest' },
}));
