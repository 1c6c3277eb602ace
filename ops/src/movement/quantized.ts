/** The params and operands of `quantize`, and its outputs under any quantizer. */
import type { Arithmetic, OperandTable, OutputsOf, ParamsOf, Tensor } from '@opdiff/harness/spec';
import {
  CONVENTIONS,
  convention,
  exact,
  FP8_TYPES,
  isEncodable,
  QUANTIZED_TYPES,
  real,
  size,
  valuesOf,
} from '@opdiff/harness/spec';
import { Leeway } from './leeway.ts';
import { QUANTIZERS, type Quantizer, toBlocks, toCodesAndScales } from './quantizer.ts';
import { Tiling } from './tiling.ts';

export const params = {
  rows: size('rows', { default: 3, drawUpTo: 40, typical: [1] }),
  cols: size('elements of a row', { default: 160, drawUpTo: 1100, typical: [1024, 4096] }),
  to_type: convention('the format of y', QUANTIZED_TYPES),
  scaling: convention(
    'what shares a scale in FP8: a row, the tensor, a group of group_size elements of a row, or a block of group_size × group_size',
    ['row', 'tensor', 'group', 'block'],
  ),
  group_size: size('the length of a group, or the side of a block; those at the edges may be partial', {
    default: 128,
    drawUpTo: 130,
    typical: [32, 64, 128],
    added: true,
    when: { scaling: ['group', 'block'] },
  }),
  scale_type: convention('the format of y_scale, which only FP8 has', ['f32', 'ue8m0']),
  amax_floor: real("the least that a group's largest size counts as", {
    default: 1e-4,
    draws: [1e-10, 2 ** -9, 100],
    range: 'positive',
    when: { to_type: FP8_TYPES },
  }),
  act_type: CONVENTIONS.act_type,
  strided: CONVENTIONS.strided,
};
export type Params = ParamsOf<typeof params>;

export function tilingOf({ rows, cols, to_type, scaling, group_size }: Params): Tiling {
  if (isEncodable(to_type)) return new Tiling(rows, cols, 1, 32);
  const height = { row: 1, tensor: rows, group: 1, block: group_size }[scaling];
  return new Tiling(rows, cols, height, scaling === 'row' || scaling === 'tensor' ? cols : group_size);
}

function scaleShape(params: Params): Record<string, number> {
  const { down, across } = tilingOf(params);
  const isTiled = params.scaling === 'group' || params.scaling === 'block';
  return {
    [params.scaling === 'block' ? '⌈rows / group_size⌉' : 'rows']: down,
    [isTiled ? '⌈cols / group_size⌉' : 'cols']: across,
  };
}

/** The scales come first, since wrong ones make the codes wrong too. */
export const operands = {
  x: { access: 'read', type: 'act_type', shape: ({ rows, cols }) => ({ rows, cols }), padded: true },
  y_scale: {
    access: 'write',
    type: 'scale_type',
    shape: scaleShape,
    present: ({ to_type }) => !isEncodable(to_type),
  },
  y: { access: 'write', type: 'to_type', shape: ({ rows, cols }) => ({ rows, cols }), padded: true },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

export function quantized(
  x: Tensor,
  params: Params,
  arithmetic: Arithmetic,
  got?: { readonly y?: Tensor; readonly y_scale?: Tensor },
  quantizer: Quantizer = QUANTIZERS[params.to_type],
): OutputsOf<Operands> {
  const { to_type, amax_floor, scale_type, act_type } = params;
  const job = { x: valuesOf(x), tiling: tilingOf(params), quantizer, leeway: new Leeway(arithmetic, act_type) };
  if (isEncodable(to_type)) return { y: exact(toBlocks(job, to_type, got?.y)) };
  const given = got?.y && got.y_scale && { codes: got.y, scales: got.y_scale };
  const { codes, scales } = toCodesAndScales(job, amax_floor, scale_type === 'ue8m0', given);
  return { y_scale: scales, y: codes };
}
