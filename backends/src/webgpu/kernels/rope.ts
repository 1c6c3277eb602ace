import { scalingOf } from '../../rope-scaling.ts';
import { builtin } from '../builtin.ts';

const FROM_TABLE = /* wgsl */ `
fn frequency_of(pair: u32) -> f32 { return load_inv_freq(pair); }`;

const SCALED = /* wgsl */ `
fn frequency_of(pair: u32) -> f32 {
  let base = exp2(f32(pair) * p.octaves_per_pair);
  let ramp = saturate((select(f32(pair), base, p.ramp_by_frequency == 1) - p.ramp_start) / p.ramp_width);
  return base * (1 - ramp) + base / p.factor * ramp;
}`;

const POSITIONS = {
  one: /* wgsl */ `
fn position_of(token: u32, pair: u32) -> i32 { return load_positions(token); }`,
  sections: /* wgsl */ `
fn position_of(token: u32, pair: u32) -> i32 {
  let from_end = p.rotary_dim / 2 - pair;
  let axis = u32(from_end <= p.width_pairs) + u32(from_end <= p.width_pairs + p.height_pairs);
  return load_positions(axis * p.positions_step + token);
}`,
  interleaved: /* wgsl */ `
fn position_of(token: u32, pair: u32) -> i32 {
  let axis = select(0, pair % 3, pair / 3 < select(p.height_pairs, p.width_pairs, pair % 3 == 2));
  return load_positions(axis * p.positions_step + token);
}`,
};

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
  let turn = cos_sin(f32(position_of(row / p.heads, slot)) * frequency_of(slot)) * vec2f(1, p.direction);
  let a = load_x(x_start + columns.x);
  let b = load_x(x_start + columns.y);
  store_y(y_start + columns.x, p.gain * (a * turn.x - b * turn.y));
  store_y(y_start + columns.y, p.gain * (a * turn.y + b * turn.x));
}`;

export const rope = builtin<'rope'>((params) => {
  const { tokens, heads, head_dim, rotary_dim, pairing, placement, inverse, gain, height_pairs, width_pairs } = params;
  const [first_turned, first_copied] = placement === 'head' ? [0, rotary_dim] : [head_dim - rotary_dim, 0];
  const scaling = scalingOf(params);
  return {
    code: (scaling ? SCALED : FROM_TABLE) + POSITIONS[params.position_axes] + ROPE,
    items: tokens * heads * (head_dim - rotary_dim / 2),
    sizes: {
      heads,
      head_dim,
      rotary_dim,
      first_turned,
      first_copied,
      interleaved: pairing === 'interleaved',
      height_pairs,
      width_pairs,
      ramp_by_frequency: scaling?.byFrequency ?? false,
    },
    reals: {
      gain: scaling?.gain ?? gain,
      direction: inverse ? -1 : 1,
      ...(scaling && {
        octaves_per_pair: scaling.octavesPerPair,
        ramp_start: scaling.start,
        ramp_width: scaling.width,
        factor: params.factor,
      }),
    },
  };
});
