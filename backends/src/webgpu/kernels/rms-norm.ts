import { builtin } from '../builtin.ts';
import { NO_GAIN, normalize, ROOT_MEAN_SQUARE } from '../shared/normalize.ts';

const WEIGHT_GAIN = /* wgsl */ `
fn gain_of(row: u32, column: u32) -> f32 { return p.weight_offset + load_weight(column); }`;

export const rms_norm = builtin<'rms_norm'>((params) => {
  const { eps, weight_offset, has_weight } = params;
  return {
    ...normalize(ROOT_MEAN_SQUARE + (has_weight ? WEIGHT_GAIN : NO_GAIN), params),
    reals: { eps, weight_offset },
  };
});
