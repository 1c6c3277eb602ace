import { builtin } from '../builtin.ts';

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
