import { expect, test } from 'vitest';
import { fillModule, KernelTable } from './kernel-table.ts';

const run = () => {};
const own = {
  name: 'mine',
  accepts: { w_type: ['f16'] },
  precision: { operands: 'f16' },
  supports: ({ cols }) => cols < 10 || 'too wide',
  ops: { matvec: run },
};
const builtIn = { name: 'cpu', accepts: { w_type: ['f32', 'q4_k'] }, ops: { matvec: run, softmax: run } };
const table = new KernelTable(fillModule(own, builtIn));

test("built-in kernels stand behind the module's own", () => {
  expect(table.infos()).toMatchObject([
    { op: 'matvec', name: undefined, accepts: own.accepts },
    { op: 'matvec', name: 'built-in', accepts: builtIn.accepts },
    { op: 'softmax', name: 'built-in', accepts: builtIn.accepts },
  ]);
});

test("the module's declarations hold for its own kernels alone", () => {
  const candidates = [{ cols: 1 }, { cols: 20 }];
  expect(table.support('matvec', undefined, candidates)).toMatchObject([
    { precision: { operands: 'f16' } },
    { reason: 'too wide' },
  ]);
  expect(table.support('matvec', 'built-in', candidates)).toMatchObject(
    candidates.map(() => ({ precision: { operands: 'f32' } })),
  );
});
