import { createHostDevice } from '@opdiff/backends/host/device';
import { validateModule } from '@opdiff/backends/validate-module';
import { parseCase } from '@opdiff/harness/case-id';
import { CasePlan } from '@opdiff/harness/plan/plan';
import { checkOps } from '@opdiff/harness/run/op-suite';
import { Session } from '@opdiff/harness/session';
import { TestedKernel } from '@opdiff/harness/trial/kernel';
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

/** The plan of a kernel with these declarations. Nothing runs. */
export async function planOf(op, declarations, level = 'default') {
  const module = validateModule({ ops: { [op]: { ...declarations, run() {} } } }, 'mine.ts', ALL_OPS);
  const session = await Session.open({ source: 'mine', name: 'mine', start: () => createHostDevice(module) });
  const [kernel] = TestedKernel.allOf(
    session,
    ALL_OPS.find(({ name }) => name === op),
  );
  const plan = await CasePlan.of(kernel, { seed: 0, level });
  const cases = plan.units.flat();
  const valuesOf = (name) => [...new Set(cases.map(({ params }) => params[name]))].sort((a, b) => a - b);
  return { plan, cases, valuesOf };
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
