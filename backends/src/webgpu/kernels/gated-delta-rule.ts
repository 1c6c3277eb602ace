import { builtin } from '../builtin.ts';

/** Columns of the state are independent. A team takes four of them, and each lane keeps to its own rows. */
const code = /* wgsl */ `
fn state_row(head: u32, index: u32) -> u32 { return (head * p.key_dim + index) * p.value_dim; }

fn step_token(token: u32, head: u32, column: u32) {
  let key_head = select(head / (p.value_heads / p.key_heads), head % p.key_heads, p.tiled == 1);
  let key_start = (token * p.key_heads + key_head) * p.key_dim;
  let row = token * p.value_heads + head;
  let width = min(4, p.value_dim - column);
  let kept = decay(load_log_decay(row));
  var recalled = vec4f();
  for (var index = lane; index < p.key_dim; index += LANES) {
    recalled += kept * quad_state(state_row(head, index), column, p.value_dim) * load_k(key_start + index);
  }
  let delta = load_beta(row) * (quad_v(row * p.value_dim, column, p.value_dim) - team_sum4(recalled));
  var answer = vec4f();
  for (var index = lane; index < p.key_dim; index += LANES) {
    let start = state_row(head, index);
    let state = kept * quad_state(start, column, p.value_dim) + load_k(key_start + index) * delta;
    for (var d = 0u; d < width; d++) { store_state(start + column + d, state[d]); }
    answer += state * load_q(key_start + index);
  }
  let y = p.scale * team_sum4(answer);
  for (var d = lane; d < width; d += LANES) { store_y(row * p.value_dim + column + d, y[d]); }
}

fn run(item: u32) {
  let quads = ceil_div(p.value_dim, 4);
  for (var token = 0u; token < p.tokens; token++) { step_token(token, item / quads, item % quads * 4); }
}`;

export const gated_delta_rule = builtin<'gated_delta_rule'>(
  ({ tokens, key_heads, value_heads, key_dim, value_dim, head_order, scale }) => ({
    code,
    items: value_heads * Math.ceil(value_dim / 4),
    lanes: 32,
    sizes: { tokens, key_heads, value_heads, key_dim, value_dim, tiled: head_order === 'tiled' },
    reals: { scale },
  }),
);
