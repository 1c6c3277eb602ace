import { builtin } from '../builtin.ts';

const code = /* wgsl */ `
fn run(index: u32) {
  store_y(index, silu(min(load_gate(index), p.limit)) * clamp(load_up(index), -p.limit, p.limit));
}`;

export const clampedSwiglu = builtin<'clamped_swiglu'>(({ count, limit }) => ({
  code,
  items: count,
  reals: { limit },
}));
