import { builtin } from '../builtin.ts';

const code = /* wgsl */ `
fn run(index: u32) {
  copy_x_to_y(index, index);
}`;

export const cast = builtin<'cast'>(({ count }) => ({ code, items: count }));
