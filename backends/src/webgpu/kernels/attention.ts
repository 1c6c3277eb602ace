import { builtin } from '../builtin.ts';
import { lanesFor } from '../shader/team.ts';
import { attend, CAUSAL_SLOTS } from '../shared/attend.ts';

const CACHE_KEYS = /* wgsl */ `${CAUSAL_SLOTS}

fn key_start(kv_head: u32, position: u32) -> u32 {
  return (kv_head * p.head_rows + position * p.position_rows) * p.head_dim;
}`;

export const attention = builtin<'attention'>((params, context) => {
  const { kv_heads, capacity, cache_len, window, cache_layout } = params;
  const [head_rows, position_rows] = cache_layout === 'head_major' ? [capacity, 1] : [1, kv_heads];
  const maxSlots = Math.min(window || capacity, capacity);
  const sizes = { cache_len, window, head_rows, position_rows };
  return attend(
    { ...params, maxSlots, cache: ['cache_k', 'cache_v'], addressing: CACHE_KEYS, isCausal: true, sizes },
    context,
  );
});

const PAGED_KEYS = /* wgsl */ `${CAUSAL_SLOTS}

fn key_start(kv_head: u32, position: u32) -> u32 {
  let block = u32(load_block_table(position / p.block_size));
  return ((block * p.block_size + position % p.block_size) * p.kv_heads + kv_head) * p.head_dim;
}`;

export const paged_attention = builtin<'paged_attention'>((params, context) => {
  const { block_size, table_len, cache_len, window } = params;
  const maxSlots = Math.min(window || Number.POSITIVE_INFINITY, table_len * block_size);
  const sizes = { cache_len, window, block_size };
  return attend(
    { ...params, maxSlots, cache: ['cache_k', 'cache_v'], addressing: PAGED_KEYS, isCausal: true, sizes },
    context,
  );
});

const LISTED_KEYS = /* wgsl */ `
fn slots_of(token: u32) -> vec2u { return vec2u(token, token + 1) * p.picks; }

fn key_start(kv_head: u32, slot: u32) -> u32 {
  let row = load_indices(slot);
  return select(NO_KEY, u32(row) * p.head_dim, row >= 0);
}`;

export const sparse_attention = builtin<'sparse_attention'>((params, context) => {
  const { picks } = params;
  return attend(
    { ...params, kv_heads: 1, maxSlots: picks, cache: ['kv', 'kv'], addressing: LISTED_KEYS, sizes: { picks } },
    context,
  );
});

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

export const softmax = builtin<'softmax'>(({ rows, cols, scale }) => ({
  code: SOFTMAX,
  items: rows,
  lanes: lanesFor(cols),
  sizes: { cols },
  reals: { scale },
}));

/** An item is a pair that turns or an element that is copied, so no two touch the same memory, in place either. */
const ROPE = /* wgsl */ `
fn run(item: u32) {
  let pairs = p.rotary_dim / 2;
  let row = item / (p.head_dim - pairs);
  let slot = item % (p.head_dim - pairs);
  let x_start = row * p.x_step;
  let y_start = row * p.y_step;
  if (slot >= pairs) {
    let column = p.first_copied + slot - pairs;
    copy_x_to_y(x_start + column, y_start + column);
    return;
  }
  let columns = p.first_turned + select(vec2u(slot, slot + pairs), vec2u(2 * slot, 2 * slot + 1), p.interleaved == 1);
  let turn = cos_sin(f32(load_positions(row / p.heads)) * load_inv_freq(slot)) * vec2f(1, p.direction);
  let a = load_x(x_start + columns.x);
  let b = load_x(x_start + columns.y);
  store_y(y_start + columns.x, p.gain * (a * turn.x - b * turn.y));
  store_y(y_start + columns.y, p.gain * (a * turn.y + b * turn.x));
}`;

export const rope = builtin<'rope'>(({ tokens, heads, head_dim, rotary_dim, pairing, placement, inverse, gain }) => {
  const [first_turned, first_copied] = placement === 'head' ? [0, rotary_dim] : [head_dim - rotary_dim, 0];
  return {
    code: ROPE,
    items: tokens * heads * (head_dim - rotary_dim / 2),
    sizes: { heads, head_dim, rotary_dim, first_turned, first_copied, interleaved: pairing === 'interleaved' },
    reals: { gain, direction: inverse ? -1 : 1 },
  };
});
