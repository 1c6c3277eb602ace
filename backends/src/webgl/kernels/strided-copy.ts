import { builtin } from '../builtin.ts';

export const strided_copy = builtin<'strided_copy'>(({ x, y }, params, plan) => {
  const shape = [params.outer, params.middle, params.inner];
  plan.copy(
    { ...y, shape, offset: y.offset + params.y_offset, strides: [params.y_outer, params.y_middle, params.y_inner] },
    { ...x, shape, offset: x.offset + params.x_offset, strides: [params.x_outer, params.x_middle, params.x_inner] },
  );
});
