import { builtin } from '../builtin.ts';

const code = /* wgsl */ `
fn run(index: u32) {
  store_y(index, silu(load_gate(index)) * load_up(index));
}`;

export const siluMul = builtin<'silu_mul'>(({ count }) => ({ code, items: count, pointwise: ['gate', 'up'] }));
