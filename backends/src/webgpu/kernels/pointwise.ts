import { builtin } from '../builtin.ts';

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

const CURVES = ['gelu_tanh', 'gelu_erf', 'silu'];

const ACTIVATION = /* wgsl */ `
// (1 + tanh(u)) / 2 is σ(2u), and some drivers' tanh gives NaN for large u.
fn tanh_gate(x: f32) -> f32 { return sigmoid(1.5957691216057308 * (x + 0.044715 * x * x * x)); }

// The normal distribution function, from the Chebyshev fit of erfc in Numerical Recipes (relative error 1.2e-7).
fn erf_gate(x: f32) -> f32 {
  let t = 1 / (1 + 0.3535533905932738 * abs(x));
  let high = 0.27886807 + t * (-1.13520398 + t * (1.48851587 + t * (-0.82215223 + t * 0.17087277)));
  let fit = -1.26551223 + t * (1.00002368 + t * (0.37409196 + t * (0.09678418 + t * (-0.18628806 + t * high))));
  let tail = 0.5 * t * decay(fit - 0.5 * x * x);
  return select(tail, 1 - tail, x >= 0);
}

fn gate_of(x: f32) -> f32 {
  // Both GELU gates are 0 or 1 long before this, and x³ stays finite.
  let near = clamp(x, -100, 100);
  switch (p.curve) {
    case ${CURVES.indexOf('gelu_tanh')}: { return tanh_gate(near); }
    case ${CURVES.indexOf('gelu_erf')}: { return erf_gate(near); }
    default: { return sigmoid(x); }
  }
}

fn run(index: u32) {
  let x = load_x(index);
  store_y(index, x * gate_of(x));
}`;

export const activation = builtin<'activation'>(({ count, curve }) => ({
  code: ACTIVATION,
  items: count,
  pointwise: ['x'],
  sizes: { curve: CURVES.indexOf(curve) },
}));

const OPERATIONS = ['add', 'multiply', 'gate'];

const ELEMENTWISE = /* wgsl */ `
fn run(index: u32) {
  let a = load_a(index);
  let b = load_b(index / p.cols * p.b_down + index % p.cols * p.b_across);
  switch (p.operation) {
    case ${OPERATIONS.indexOf('add')}: { store_y(index, a + b); }
    case ${OPERATIONS.indexOf('multiply')}: { store_y(index, a * b); }
    default: { store_y(index, a * sigmoid(b)); }
  }
}`;

export const elementwise = builtin<'elementwise'>(({ rows, cols, operation, broadcast }) => {
  const [b_down, b_across] = { none: [cols, 1], row: [0, 1], column: [1, 0] }[broadcast];
  const sizes = { cols, b_down, b_across, operation: OPERATIONS.indexOf(operation) };
  return { code: ELEMENTWISE, items: rows * cols, sizes, pointwise: broadcast === 'none' ? ['a', 'b'] : ['a'] };
});
