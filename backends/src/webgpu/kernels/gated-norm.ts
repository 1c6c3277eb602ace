import { builtin } from '../builtin.ts';
import { normalize, ROOT_MEAN_SQUARE } from '../shared/normalize.ts';

const formula = /* wgsl */ `${ROOT_MEAN_SQUARE}

fn gain_of(row: u32, column: u32) -> f32 { return load_weight(column) * silu(load_gate(row * p.cols + column)); }`;

export const gated_norm = builtin<'gated_norm'>((params) => normalize(formula, params));
