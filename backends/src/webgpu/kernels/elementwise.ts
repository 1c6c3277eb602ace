import { builtin } from '../builtin.ts';

const OPERATIONS = ['add', 'multiply', 'gate'];

const code = /* wgsl */ `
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
  return { code, items: rows * cols, sizes, pointwise: broadcast === 'none' ? ['a', 'b'] : ['a'] };
});
