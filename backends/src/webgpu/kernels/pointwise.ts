import type { OpParams } from '../../op-types.ts';
import { builtin } from '../builtin.ts';
import { stepOf } from '../shader/assemble.ts';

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

/** Each as an expression in `x`. */
const CURVES: Readonly<Record<OpParams<'activation'>['curve'], string>> = {
  gelu_tanh: 'gelu_tanh(x)',
  gelu_erf: 'gelu_erf(x)',
  silu: 'silu(x)',
  gelu_quick: 'x * sigmoid(1.702 * x)',
  relu: 'max(x, 0)',
  relu_squared: 'max(x, 0) * x',
  leaky_relu: 'select(p.slope * x, x, x > 0)',
  elu: 'select(decay(min(x, 0)) - 1, x, x > 0)',
  sigmoid: 'sigmoid(x)',
  tanh: '2 * sigmoid(2 * x) - 1',
  softplus: 'softplus(x)',
  exp: 'select(decay(min(x, 0)), exp(x), x > 0)',
  hardsigmoid: 'saturate((x + 3) / 6)',
  hardswish: 'x * saturate((x + 3) / 6)',
  neg: '-x',
  abs: 'abs(x)',
  sign: 'sign(x)',
  step: 'f32(x > 0)',
};

export const activation = builtin<'activation'>(({ count, curve, slope }) => ({
  code: /* wgsl */ `
fn run(index: u32) {
  let x = load_x(index);
  store_y(index, ${CURVES[curve]});
}`,
  items: count,
  pointwise: ['x'],
  reals: { slope },
}));

const CLAMPED_GLU = 'min(x, p.limit) * sigmoid(p.alpha * min(x, p.limit)) * (clamp(up, -p.limit, p.limit) + 1)';

export const glu = builtin<'glu'>(({ rows, cols, curve, halves, gate_half, alpha, limit }) => {
  const [across, second] = halves === 'split' ? [1, cols] : [2, 1];
  const [gate_at, up_at] = gate_half === 'first' ? [0, second] : [second, 0];
  return {
    code: /* wgsl */ `
fn run(index: u32) {
  let row = index / p.cols;
  let column = index % p.cols;
  let start = row * p.x_step + column * p.across;
  let x = load_x(start + p.gate_at);
  let up = load_x(start + p.up_at);
  store_y(row * p.y_step + column, ${curve === 'gpt_oss' ? CLAMPED_GLU : `(${CURVES[curve]}) * up`});
}`,
    items: rows * cols,
    sizes: { cols, across, gate_at, up_at },
    reals: { alpha, limit },
  };
});

const OPERATIONS = ['add', 'multiply', 'gate'];

function combine(strided: boolean): string {
  const placeIn = (name: string): string => (strided ? `index / p.cols * p.${name}_step + index % p.cols` : 'index');
  return /* wgsl */ `
fn run(index: u32) {
  let a = load_a(${placeIn('a')});
  let b = load_b(index / p.cols * p.b_down + index % p.cols * p.b_across);
  let at = ${placeIn('y')};
  switch (p.operation) {
    case ${OPERATIONS.indexOf('add')}: { store_y(at, a + b); }
    case ${OPERATIONS.indexOf('multiply')}: { store_y(at, a * b); }
    default: { store_y(at, a * sigmoid(b)); }
  }
}`;
}

export const elementwise = builtin<'elementwise'>(({ rows, cols, operation, broadcast, strided }, { views }) => {
  const sizes = {
    cols,
    b_down: broadcast === 'row' ? 0 : stepOf(views.b),
    b_across: broadcast !== 'column',
    operation: OPERATIONS.indexOf(operation),
  };
  const pointwise = broadcast === 'none' ? ['a', 'b'] : ['a'];
  return { code: combine(strided), items: rows * cols, sizes, pointwise: strided ? undefined : pointwise };
});
