// The shortest kernels. Each export is the kernel of the op of that name.
import { builtin } from '../builtin.ts';

const SILU_MUL = /* wgsl */ `
fn run(index: u32) {
  store_y(index, silu(load_gate(index)) * load_up(index));
}`;

export const silu_mul = builtin<'silu_mul'>(({ count }) => ({
  code: SILU_MUL,
  items: count,
  pointwise: ['gate', 'up'],
}));

const CLAMPED_SWIGLU = /* wgsl */ `
fn run(index: u32) {
  store_y(index, silu(min(load_gate(index), p.limit)) * clamp(load_up(index), -p.limit, p.limit));
}`;

export const clamped_swiglu = builtin<'clamped_swiglu'>(({ count, limit }) => ({
  code: CLAMPED_SWIGLU,
  items: count,
  reals: { limit },
}));
