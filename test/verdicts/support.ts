import { createHostDevice } from '@opdiff/backends/host/device';
import { parseCase } from '@opdiff/harness/case-id';
import { checkOps } from '@opdiff/harness/run/op-suite';
import { ALL_OPS } from '@opdiff/ops/index';

export const caseOf = (id) => parseCase(id, ALL_OPS);

/** The ordinary run on a host module that `makeOps` builds anew for each device, as a new process would. */
export async function check(makeOps, options = {}, declarations = {}) {
  const names = Object.keys(makeOps());
  const start = () => createHostDevice({ name: 'mine', ...declarations, ops: makeOps() });
  const specs = ALL_OPS.filter(({ name }) => names.includes(name));
  const outcome = await checkOps({
    specs,
    backends: [{ source: './mine.ts', name: 'mine', start }],
    level: 'quick',
    ...options,
  });
  return { ...outcome, withStatus: (wanted) => outcome.results.filter(({ status }) => status === wanted) };
}

/** A matvec in float64, with each term and each row's total open to tampering. */
export function matvec({
  term = (weight, value) => weight * value,
  add = (a, b) => a + b,
  columns = (cols) => cols,
} = {}) {
  return ({ w, x, y }, { rows, cols }) => {
    for (let row = 0; row < rows; row++) {
      let total = 0;
      for (let col = 0; col < columns(cols); col++) total = add(total, term(w[row * cols + col], x[col]));
      y[row] = total;
    }
  };
}

export function rmsNorm({ x, weight, y }, { rows, cols, eps, weight_offset }) {
  for (let row = 0; row < rows; row++) {
    const values = x.subarray(row * cols, (row + 1) * cols);
    const scale = 1 / Math.sqrt(values.reduce((total, value) => total + value * value, 0) / cols + eps);
    for (let col = 0; col < cols; col++)
      y[row * cols + col] = values[col] * scale * (weight ? weight_offset + weight[col] : 1);
  }
}
