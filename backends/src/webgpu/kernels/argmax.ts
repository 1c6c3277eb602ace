import { builtin } from '../builtin.ts';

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
