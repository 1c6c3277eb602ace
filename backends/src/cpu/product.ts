import { inputSteps, outputSteps, type Product, productOf } from '../product.ts';
import { type CpuOperands, cpuKernel } from './kernel.ts';
import { addScaled, dotInto } from './vectors.ts';

type Operands = CpuOperands<'w' | 'x' | 'ids' | 'bias' | 'y'>;

/** Multiplies one slot of the tokens from `first` up to `end` by a matrix, each of whose rows is decoded once. */
type Multiply = (matrix: number, slot: number, first: number, end: number) => void;

function byRows(operands: Operands, product: Product, y: Float32Array): Multiply {
  const { tokens, rows, cols, w_type, x_transposed } = product;
  const w = operands.rows('w', w_type, cols);
  const x = operands.input('x', { width: x_transposed ? tokens : cols, type: product.x_type });
  const [from, to] = [inputSteps(product, x_transposed ? tokens : cols), outputSteps(product, rows)];
  const gathered = new Float32Array(x_transposed ? cols : 0);
  return (matrix, slot, first, end) => {
    for (let row = 0; row < rows; row++) {
      const weights = w.load(matrix * rows + row);
      for (let t = first; t < end; t++) {
        const start = t * from.token + slot * from.slot;
        const at = t * to.token + slot * to.slot + row;
        for (let col = 0; col < gathered.length; col++) gathered[col] = x[start + col * from.column];
        dotInto(y, at, w.values, weights, x_transposed ? gathered : x, x_transposed ? 0 : start, cols);
      }
    }
  };
}

/** For a transposed `w`. It adds to `y`. */
function byColumns(operands: Operands, product: Product, y: Float32Array): Multiply {
  const { tokens, rows, cols, w_type, x_transposed } = product;
  const w = operands.rows('w', w_type, rows);
  const x = operands.input('x', { width: x_transposed ? tokens : cols });
  const [from, to] = [inputSteps(product, x_transposed ? tokens : cols), outputSteps(product, rows)];
  return (matrix, slot, first, end) => {
    for (let col = 0; col < cols; col++) {
      const weights = w.load(matrix * cols + col);
      for (let t = first; t < end; t++) {
        const input = t * from.token + slot * from.slot + col * from.column;
        addScaled(y, t * to.token + slot * to.slot, x, input, w.values, weights, rows);
      }
    }
  };
}

/** Every product. */
export const multiplyAny = cpuKernel<'expert_matmul'>((operands, params) => {
  const product = productOf(params);
  const { tokens, slots, sharers, rows, has_bias, w_transposed } = product;
  const y = operands.output('y', { width: rows });
  const multiply = (w_transposed ? byColumns : byRows)(operands, product, y);
  const bias = has_bias ? operands.input('bias', { width: rows }) : undefined;
  const ids = 'experts' in params ? operands.indices('ids') : undefined;
  const to = outputSteps(product, rows);
  const addBias = (owner: number, slot: number, first: number, end: number): void => {
    for (let t = first; bias !== undefined && t < end; t++) {
      for (let row = 0; row < rows; row++) y[t * to.token + slot * to.slot + row] += bias[owner * rows + row];
    }
  };
  return () => {
    y.fill(0);
    for (let slot = 0; slot < slots; slot++) {
      if (ids === undefined) {
        multiply(Math.floor(slot / sharers), slot, 0, tokens);
        addBias(slot, slot, 0, tokens);
        continue;
      }
      for (let t = 0; t < tokens; t++) {
        // The array ends with the last row's padding.
        const expert = ids[(t * ids.length) / tokens + slot];
        if (expert < 0) continue;
        multiply(expert, slot, t, t + 1);
        addBias(expert, slot, t, t + 1);
      }
    }
  };
});
