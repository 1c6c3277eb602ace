/**
 * Flash attention, for many queries that see mostly the same keys. A workgroup takes a block of queries of one kv
 * head, and goes through their keys a tile at a time. Each lane has four queries, one in each component of a vec4f.
 */
import { unroll } from '../shader/unroll.ts';
import { type Options, output, scored, valueStart } from './attend-options.ts';

/** The lanes that share four queries. Each scores four keys of a tile, and sums every 16th quad of the values. */
const ACROSS = 16;
const KEYS = 4 * ACROSS;
const STAGED_QUADS = KEYS * ACROSS;

export const FLASH_MAX_VALUE_DIM = 256;

/** Of workgroup memory. */
export function flashBytes(queries: number): number {
  return 16 * (STAGED_QUADS + 16 + ((KEYS + 1 + ACROSS + 1) * queries) / 4) + 4 * KEYS;
}

interface Flash extends Options {
  /** Of a workgroup: 16, 32 or 64. */
  readonly queries: number;
  readonly value_dim: number;
}

export function flashCode(flash: Flash): string {
  const { queries, value_dim, hasSinks, hasMask, hasLse } = flash;
  const [keys, values] = flash.cache;
  const lanes = 4 * queries;
  const [keyTurns, valueTurns] = [(8 * KEYS) / lanes, STAGED_QUADS / lanes];
  const parts = 2 ** Math.max(0, Math.ceil(Math.log2(value_dim / (4 * ACROSS))));
  const sinks = unroll(4, (query) => `load_sinks(rows[${query}] % (p.kv_heads * p.group)),`);
  const storeQuery = (query: number): string => {
    const meanOf = (part: number): string => output(flash, `sums[${part}][${query}] / total[${query}]`);
    const lse = `if (place.x == 0) { store_log_total(rows[${query}], highest[${query}], total[${query}]); }`;
    const quads = unroll(
      parts,
      (part) => `store_quad(rows[${query}], 4 * (place.x + ${part} * ACROSS), ${meanOf(part)});`,
    );
    return hasLse ? quads + lse : quads;
  };
  const scoreKey = (key: number): string => {
    const [slot, bias] = [`slot${key}`, `bias${key}`];
    const biases = unroll(4, (query) => `bias_of(token_of(own[${query}]), min(${slot}.x, end - 1)),`);
    return /* wgsl */ `
    let ${slot} = vec4u(tile + place.x + ${key} * ACROSS);
    ${hasMask ? `let ${bias} = vec4f(${biases});` : ''}
    let seen${key} = (${slot} >= begins) & (${slot} < ends)${hasMask ? ` & (${bias} != vec4f(LOWEST))` : ''};
    scores[${key}] = select(vec4f(LOWEST), ${scored(flash, `scores[${key}]`)}${hasMask ? ` + ${bias}` : ''}, seen${key});`;
  };
  return /* wgsl */ `
const QUERIES = ${queries}u;
const ACROSS = ${ACROSS}u;
const DOWN = QUERIES / 4;
const KEYS = ${KEYS}u;
// Queries and keys are staged this many quads at a time, with an odd pitch that spreads them over the memory's banks.
const QUADS = 8u;
const PITCH = QUERIES + KEYS + 1;
// Values are staged in whole rows.
const VALUE_QUADS = ${parts} * ACROSS;
const VALUE_KEYS = KEYS / ${parts};

var<workgroup> key_starts: array<u32, KEYS>;
var<workgroup> staged: array<vec4f, ${STAGED_QUADS + 16}>;
var<workgroup> weights: array<array<vec4f, KEYS + 1>, DOWN>;
var<workgroup> shares: array<array<vec4f, ACROSS + 1>, DOWN>;
// What is staged next, on its way from memory while the lanes work.
var<private> next_q: array<vec4f, 2>;
var<private> next: array<vec4f, ${valueTurns}>;
// Column j of a part is one query's four dimensions.
var<private> sums: array<mat4x4f, ${parts}>;

// The queries of a kv head are counted by token, then by head. Those past the end repeat the last.
fn token_of(query: u32) -> u32 { return min(query / p.group, p.tokens - 1); }

fn row_of(kv_head: u32, query: u32) -> u32 { return (token_of(query) * p.kv_heads + kv_head) * p.group + query % p.group; }

fn score_quad(scores: mat4x4f, quad: u32, place: vec2u) -> mat4x4f {
  let q_at = quad % QUADS * PITCH + place.y % DOWN;
  let k_at = quad % QUADS * PITCH + place.x % ACROSS + QUERIES;
  let q = transpose(mat4x4f(${unroll(4, (query) => `staged[q_at + ${query} * DOWN],`)}));
  return mat4x4f(${unroll(4, (key) => `add_product(scores[${key}], q, staged[k_at + ${key} * ACROSS]),`)});
}

fn fetch_keys(query_starts: vec2u, first: u32) {
  let column = min(first + lane % QUADS * 4, (p.head_dim - 1) & ~3u);
  ${unroll(2, (turn) => `next_q[${turn}] = quad_q(query_starts[${turn}], column, p.head_dim);`)}
  ${unroll(keyTurns, (turn) => `next[${turn}] = quad_${keys}(key_starts[(lane + ${turn} * LANES) / QUADS], column, p.head_dim);`)}
}

// Column j is the lane's key j.
fn score_tile(query_starts: vec2u) -> mat4x4f {
  let place = grid_place(lane, ACROSS);
  let to = lane % QUADS * PITCH + lane % LANES / QUADS;
  var scores = mat4x4f();
  fetch_keys(query_starts, 0);
  for (var first = 0u; first < p.head_dim; first += 4 * QUADS) {
    let inside = first + lane % QUADS * 4 < p.head_dim;
    ${unroll(2, (turn) => `staged[to + ${turn} * LANES / QUADS] = select(vec4f(), next_q[${turn}], inside);`)}
    ${unroll(keyTurns, (turn) => `staged[to + QUERIES + ${turn} * LANES / QUADS] = select(vec4f(), next[${turn}], inside);`)}
    team_sync();
    if (first + 4 * QUADS < p.head_dim) { fetch_keys(query_starts, first + 4 * QUADS); }
    ${unroll(8, (quad) => `scores = score_quad(scores, ${quad}, place);`)}
    team_sync();
  }
  return scores;
}

fn weigh_key(first: u32, key: u32, place: vec2u) {
  let weight = weights[place.y % DOWN][first / VALUE_KEYS % ${parts} * VALUE_KEYS + key % VALUE_KEYS];
  let at = key % VALUE_KEYS * VALUE_QUADS + place.x % ACROSS;
  ${unroll(
    parts,
    (part) => /* wgsl */ `
  let v${part} = staged[at + ${part} * ACROSS];
  ${unroll(4, (query) => `sums[${part}][${query}] = fma(vec4f(weight[${query}]), v${part}, sums[${part}][${query}]);`)}`,
  )}
}

fn fetch_values(first: u32) {
  let column = min(lane % VALUE_QUADS * 4, (p.value_dim - 1) & ~3u);
  ${unroll(valueTurns, (turn) => `next[${turn}] = quad_${values}(${valueStart(flash, `key_starts[first + (lane + ${turn} * LANES) / VALUE_QUADS]`)}, column, p.value_dim);`)}
}

fn add_values() {
  let place = grid_place(lane, ACROSS);
  for (var first = 0u; first < KEYS; first += VALUE_KEYS) {
    ${unroll(valueTurns, (turn) => `staged[lane % LANES + ${turn} * LANES] = next[${turn}];`)}
    team_sync();
    if (first + VALUE_KEYS < KEYS) { fetch_values(first + VALUE_KEYS); }
    ${unroll(KEYS / parts, (key) => `weigh_key(first, ${key}, place);`)}
    team_sync();
  }
}

// Indices are constants: one matrix with a variable index makes NVIDIA's compiler keep the others in memory too.
fn store_quad(row: u32, column: u32, values: vec4f) {
  ${unroll(4, (d) => `if (column + ${d} < p.value_dim) { store_y(row * p.y_step + column + ${d}, values[${d}]); }`)}
}

fn run(item: u32) {
  let place = grid_place(lane, ACROSS);
  let kv_head = item % p.kv_heads;
  // The last queries have the most keys, so they start first.
  let first = (p.items - 1 - item) / p.kv_heads * QUERIES;
  let begin = slots_of(token_of(first)).x;
  let end = slots_of(token_of(first + QUERIES - 1)).y;
  let loaded = first + lane / QUADS;
  let query_starts = vec2u(row_of(kv_head, loaded), row_of(kv_head, loaded + QUERIES / 2)) * p.q_step;
  let own = first + place.y + DOWN * vec4u(0, 1, 2, 3);
  let rows = vec4u(${unroll(4, (query) => `row_of(kv_head, own[${query}]),`)});
  let begins = vec4u(${unroll(4, (query) => `slots_of(token_of(own[${query}])).x,`)});
  let ends = vec4u(${unroll(4, (query) => `slots_of(token_of(own[${query}])).y,`)});
  // The sink is one more score, with no value. Each lane keeps its own share of the total.
  var highest = vec4f(${hasSinks ? sinks : 'LOWEST'});
  var total = vec4f(${hasSinks ? 'f32(place.x == 0)' : ''});
  for (var tile = begin; tile < end; tile += KEYS) {
    // Slots past the end repeat the last: a zero weight is not enough, since the cache may hold NaN there.
    if (lane < KEYS) { key_starts[lane] = key_start(kv_head, min(tile + lane, end - 1)); }
    team_sync();
    var scores = score_tile(query_starts);
    fetch_values(0);
    ${unroll(4, scoreKey)}
    shares[place.y][place.x] = max(max(scores[0], scores[1]), max(scores[2], scores[3]));
    team_sync();
    var raised = highest;
    ${unroll(ACROSS, (other) => `raised = max(raised, shares[place.y][${other}]);`)}
    let kept = select(decay4(highest - raised), vec4f(1), highest == raised);
    highest = raised;
    total *= kept;
    ${unroll(
      4,
      (key) => /* wgsl */ `
    let weight${key} = select(vec4f(), decay4(scores[${key}] - highest), seen${key});
    weights[place.y][place.x + ${key} * ACROSS] = weight${key};
    total += weight${key};`,
    )}
    ${unroll(parts, (part) => unroll(4, (query) => `sums[${part}][${query}] *= kept[${query}];`))}
    add_values();
  }
  shares[place.y][place.x] = total;
  team_sync();
  total = vec4f();
  for (var other = 0u; other < ACROSS; other++) { total += shares[place.y][other]; }
  ${hasMask ? 'total = select(total, vec4f(1), highest == vec4f(LOWEST));' : ''}
  ${unroll(4, (query) => `if (own[${query}] < p.tokens * p.group) { ${storeQuery(query)} }`)}
}`;
}
