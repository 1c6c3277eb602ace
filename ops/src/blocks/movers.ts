import type { GraphBuilder } from '@opdiff/harness/program/builder';
import type { Movers } from '@opdiff/harness/program/fit';
import type { Stage, Value } from '@opdiff/harness/program/graph';
import { elementCount } from '@opdiff/harness/spec';
import { CAST } from '../movement/cast.ts';
import { STRIDED_COPY } from '../movement/strided-copy.ts';

/** Which elements a copy takes: element `[a, b, c]` of `sizes` is at `offset` plus its steps along `strides`. */
export interface Walk {
  readonly sizes: readonly [number, number, number];
  readonly strides: readonly [number, number, number];
  readonly offset?: number;
}

/** Copies the elements of a walk into a dense stage: a slice, a transposition or a broadcast. */
export function gather(
  builder: GraphBuilder,
  naming: { name: string; shape: readonly number[]; internal?: boolean },
  x: Value,
  { sizes: [outer, middle, inner], strides, offset = 0 }: Walk,
): Stage {
  const source = { x_offset: offset, x_outer: strides[0], x_middle: strides[1], x_inner: strides[2] };
  const target = { y_offset: 0, y_outer: middle * inner, y_middle: inner, y_inner: 1 };
  const counts = { x_count: elementCount(x.shape), y_count: outer * middle * inner };
  const y = builder.blank(naming.name, x.dtype, naming.shape);
  return builder.call(STRIDED_COPY, { outer, middle, inner, ...counts, ...source, ...target }, { x, y }, { y: naming })
    .y;
}

export const MOVERS: Movers = {
  copy: (builder, name, x) =>
    gather(builder, { name, shape: x.shape }, x, { sizes: [1, 1, elementCount(x.shape)], strides: [0, 0, 1] }),
  cast: (builder, name, x, dtype) =>
    builder.call(
      CAST,
      { count: elementCount(x.shape), to_type: dtype as 'f32' },
      { x },
      { y: { name, shape: x.shape } },
    ).y,
};
