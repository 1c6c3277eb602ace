import { builtin } from '../builtin.ts';

const code = /* wgsl */ `
fn run(index: u32) {
  let place = vec3u(index / p.inner / p.middle, index / p.inner % p.middle, index % p.inner);
  let source = p.x_offset + dot(place, vec3u(p.x_outer, p.x_middle, p.x_inner));
  copy_x_to_y(source, p.y_offset + dot(place, vec3u(p.y_outer, p.y_middle, p.y_inner)));
}`;

export const strided_copy = builtin<'strided_copy'>((params) => {
  const { outer, middle, inner, x_offset, x_outer, x_middle, x_inner, y_offset, y_outer, y_middle, y_inner } = params;
  const sizes = { middle, inner, x_offset, x_outer, x_middle, x_inner, y_offset, y_outer, y_middle, y_inner };
  return { code, items: outer * middle * inner, sizes };
});
