/**
 * The gated delta rule over many tokens, with the state in registers. Its columns are independent: a workgroup takes
 * a few of one head, and each lane a part of one column's rows. A token costs one barrier, to add up what the parts
 * recall. Inputs are staged a block of tokens at a time, while the next block is on its way into registers.
 */
import { unroll } from '../shader/unroll.ts';

const COLUMNS = 16;
const PARTS = 8;
/** Each lane stages one value and stores one output of a block. */
const TOKENS = PARTS;

export const DELTA_BLOCKS = { columns: COLUMNS, tokens: TOKENS, lanes: COLUMNS * PARTS, maxKeyDim: 16 * PARTS };

export const DELTA_BLOCKS_CODE = /* wgsl */ `
const COLUMNS = ${COLUMNS}u;
const PARTS = ${PARTS}u;
const TOKENS = ${TOKENS}u;

// One lane's share of a block: eight elements of a query and of a key, and one value, all of the same token.
struct Inputs { q: mat2x4f, k: mat2x4f, v: f32, log_decay: f32, beta: f32 }

var<workgroup> queries: array<array<vec4f, 4 * PARTS>, TOKENS>;
var<workgroup> keys: array<array<vec4f, 4 * PARTS>, TOKENS>;
// The value, what is kept of the state, and beta.
var<workgroup> gates: array<array<vec3f, COLUMNS>, TOKENS>;
// Odd and even tokens take turns, so that a lane may write while another still reads.
var<workgroup> recalled: array<array<f32, LANES>, 2>;
var<workgroup> answers: array<array<f32, LANES>, TOKENS>;

fn own_column() -> u32 { return lane & (COLUMNS - 1); }

fn fetch(first: u32, end: u32, head: u32, column: u32) -> Inputs {
  let token = min(first + lane / COLUMNS, end - 1);
  let query = key_row(token, head) * p.q_step;
  let key = key_row(token, head) * p.k_step;
  let row = token * p.value_heads + head;
  let at = min(4 * (own_column() + vec2u(0, COLUMNS)), vec2u((p.key_dim - 1) & ~3u));
  return Inputs(
    mat2x4f(quad_q(query, at.x, p.key_dim), quad_q(query, at.y, p.key_dim)),
    mat2x4f(quad_k(key, at.x, p.key_dim), quad_k(key, at.y, p.key_dim)),
    load_v(row * p.v_step + column),
    load_log_decay(token * p.log_decay_step + head),
    load_beta(token * p.beta_step + head),
  );
}

// Keys are zero past their end, so those rows of the state stay zero.
fn commit(inputs: Inputs) {
  let token = lane / COLUMNS;
  let quad = own_column();
  ${unroll(
    2,
    (half) => /* wgsl */ `
  queries[token][quad + ${half} * COLUMNS] = inputs.q[${half}];
  keys[token][quad + ${half} * COLUMNS] = select(vec4f(), inputs.k[${half}], 4 * (quad + ${half} * COLUMNS) < p.key_dim);`,
  )}
  gates[token][quad] = vec3f(inputs.v, decay(inputs.log_decay), inputs.beta);
}

fn sum_of_products(a: mat4x4f, b: mat4x4f) -> f32 {
  return dot(a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3], vec4f(1));
}

fn step_token(token: u32, before: mat4x4f) -> mat4x4f {
  let first = lane / COLUMNS * 4;
  let k = mat4x4f(${unroll(4, (quad) => `keys[token][first + ${quad}],`)});
  let q = mat4x4f(${unroll(4, (quad) => `queries[token][first + ${quad}],`)});
  let gate = gates[token][own_column()];
  let kept = before * gate.y;
  recalled[token & 1][lane] = sum_of_products(kept, k);
  team_sync();
  var sum = 0.0;
  ${unroll(PARTS, (part) => `sum += recalled[token & 1][own_column() + ${part} * COLUMNS];`)}
  let state = kept + k * (gate.z * (gate.x - sum));
  answers[token][lane] = sum_of_products(state, q);
  return state;
}

fn run_sequence(own: Sequence, item: u32) {
  let head = item / ceil_div(p.value_dim, COLUMNS);
  let column = item % ceil_div(p.value_dim, COLUMNS) * COLUMNS + own_column();
  let matrix = own.slot * p.value_heads + head;
  let part = lane / COLUMNS;
  let rows = select(0, p.key_dim, column < p.value_dim);
  let held = select(0, rows, own.has_state);
  var state = mat4x4f();
  ${unroll(16, (row) => `if (16 * part + ${row} < held) { state[${row >> 2}][${row % 4}] = load_state(state_row(matrix, 16 * part + ${row}) + column); }`)}
  var next = fetch(own.start, own.end, head, min(column, p.value_dim - 1));
  for (var first = own.start; first < own.end; first += TOKENS) {
    commit(next);
    team_sync();
    next = fetch(first + TOKENS, own.end, head, min(column, p.value_dim - 1));
    for (var token = 0u; token < min(TOKENS, own.end - first); token++) { state = step_token(token & (TOKENS - 1), state); }
    team_sync();
    if (first + part < own.end && column < p.value_dim) {
      var y = 0.0;
      ${unroll(PARTS, (other) => `y += answers[part][own_column() + ${other} * COLUMNS];`)}
      store_y(((first + part) * p.value_heads + head) * p.y_step + column, p.scale * y);
    }
  }
  ${unroll(16, (row) => `if (16 * part + ${row} < rows) { store_state(state_row(matrix, 16 * part + ${row}) + column, state[${row >> 2}][${row % 4}]); }`)}
}`;
