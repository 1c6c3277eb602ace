import { builtin } from '../builtin.ts';
import { NO_GAIN, normalize } from '../shared/normalize.ts';

const formula = /* wgsl */ `${NO_GAIN}

fn factor_of(squares: f32) -> f32 {
  return select(1 / max(sqrt(squares), p.eps), inverseSqrt(squares + p.eps), p.eps_inside == 1);
}`;

export const l2_norm = builtin<'l2_norm'>((params) => ({
  ...normalize(formula, params),
  sizes: { cols: params.cols, eps_inside: params.eps_mode === 'inside' },
}));
