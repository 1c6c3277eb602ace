import { LAYOUT } from './attend-tiles.ts';

/** The dimensions that one team joins. */
export const MERGED_DIMENSIONS = 8;

const SINKS = /* wgsl */ `
fn sinks_of(heads: Heads) -> vec4f {
  let at = query_rows(heads) % (p.kv_heads * p.group);
  return vec4f(load_sinks(at.x), load_sinks(at.y), load_sinks(at.z), load_sinks(at.w));
}`;

const NO_SINKS = /* wgsl */ `
fn sinks_of(heads: Heads) -> vec4f { return vec4f(LOWEST); }`;

/** Joins the splits, for a few dimensions of four heads. The sink is one more score, with no value. */
const MERGE = /* wgsl */ `${LAYOUT}

// A band of lanes covers the item's dimensions, and takes its turn of the splits.
const BAND = min(${MERGED_DIMENSIONS}, LANES);
const BANDS = LANES / BAND;

var<team> totals: array<vec4f, LANES>;
var<team> sums: array<vec4f, LANES>;

fn run(item: u32) {
  let bundle = item / ceil_div(p.head_dim, BAND);
  let column = item % ceil_div(p.head_dim, BAND) * BAND + lane % BAND;
  let heads = heads_of(bundle);
  let sinks = sinks_of(heads);
  var highest = sinks;
  for (var split = lane; split < p.splits; split += LANES) {
    highest = max(highest, scratch[part_start(bundle, split)]);
  }
  highest = team_max4(highest);
  var total = vec4f();
  var sum = vec4f();
  for (var split = lane / BAND; split < p.splits; split += BANDS) {
    let part = part_start(bundle, split);
    let weight = decay4(scratch[part] - highest);
    total += weight * scratch[part + 1];
    // A split without keys has written no values.
    sum += weight * select(scratch[part + 2 + column], vec4f(), scratch[part + 1] == vec4f());
  }
  totals[lane] = total;
  sums[lane] = sum;
  team_sync();
  if (lane >= BAND || column >= p.head_dim) { return; }
  for (var other = lane + BAND; other < LANES; other += BAND) {
    total += totals[other];
    sum += sums[other];
  }
  let y = sum / (total + decay4(sinks - highest));
  let rows = query_rows(heads);
  for (var head = 0u; head < heads.count; head++) { store_y(rows[head] * p.y_step + column, y[head]); }
}`;

export function mergeCode(hasSinks: boolean): string {
  return (hasSinks ? SINKS : NO_SINKS) + MERGE;
}
