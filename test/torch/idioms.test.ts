import { tracedSpecs } from '@opdiff/core/load/traced-specs';
import { repairedCase } from '@opdiff/harness/case';
import { expect, test } from 'vitest';
import { findTorch } from '../support/toolchains.ts';
import { outcomesOf, startPython } from '../wire/python-support.ts';
import { execSource } from '../wire/support.ts';

const python = findTorch();

test.skipIf(python === undefined)("models' idioms are traced, and get the cases that show their faults", async () => {
  const source = execSource(python, 'test/torch/idioms.py');
  const [device, specs] = await Promise.all([startPython(source), tracedSpecs(source)]);
  const specOf = (op) => specs.find(({ name }) => name === op);
  const caseOf = (op, given = {}) => repairedCase(specOf(op), given);
  const outcomesAt = (op, given) => outcomesOf(device, specs, caseOf(op, given).id);

  for (const op of ['rope', 'attention', 'fifths', 'butterflies', 'signed_nibbles']) {
    expect([op, await outcomesAt(op, {})]).toEqual([op, { right: 'pass' }]);
  }
  expect(caseOf('rope', { tokens: 261 }).params.tokens).toBe(48);
  expect(caseOf('fifths', { cols: 31 }).params.cols).toBe(35);
  expect(caseOf('butterflies', { cols: 5 }).params.cols).toBe(8);

  const derived = (op, isWanted) => {
    const { why, level, derived, ...params } = specOf(op).cases.find(isWanted);
    return params;
  };
  const isSweep = ({ input, cols }) => input === 'sweep' && cols === 261;
  const showing = {
    cleaned: {},
    distance: { ...derived('distance', isSweep), act_type: 'bf16' },
    least: derived('least', isSweep),
    paged: { ...derived('paged', ({ input, entries }) => input === 'sweep' && entries === 17), act_type: 'bf16' },
    lookup: derived('lookup', ({ vocab }) => vocab > 2 ** 16),
  };
  for (const [op, given] of Object.entries(showing)) {
    expect([op, await outcomesAt(op, given)]).toEqual([op, { right: 'pass', wrong: expect.stringMatching(/ wrong$/) }]);
  }
});

test.runIf(python !== undefined && process.env.OPDIFF_FULL === '1')(
  'a constant that is drawn at each start is refused',
  async () => {
    const source = execSource(python, 'test/torch/idioms.py', 'unseeded');
    await expect(tracedSpecs(source)).rejects.toThrow(/^attention of .* differs from one start .*manual_seed/);
  },
);
