import { workOf } from '@opdiff/harness/case';
import { mutantsOf } from '@opdiff/harness/simulate/mutant';
import { checkNarrowFaults, NARROW_KINDS } from '@opdiff/harness/simulate/narrow';
import { SMALL_CASE_WORK, scoreFaults } from '@opdiff/harness/simulate/score';
import { plannedCases, survivors } from '@opdiff/harness/simulate/survivors';
import { ALL_OPS } from '@opdiff/ops/index';
import { expect, test } from 'vitest';

const FULL = process.env.OPDIFF_FULL === '1';
/** Short of the full size, diagnosis and the faults that all ops share are shown on these: one op of each kind. */
const NAMED = ['weighted_sum', 'silu_mul', 'argmax', 'hyper_weights', 'scatter_rows', 'cast'];

const unnamed = (scores) => scores.filter(({ caught, error, fault, namedAs }) => !caught || error || namedAs !== fault);
const [named, others] = [true, false].map((wanted) =>
  ALL_OPS.filter(({ name }) => (FULL || NAMED.includes(name)) === wanted),
);

test('the ops whose faults are named exist', () => {
  expect(ALL_OPS.map(({ name }) => name)).toEqual(expect.arrayContaining(NAMED));
});

test.each(named)('$name fails each known fault at the default level, and names it', async (spec) => {
  expect(unnamed(await scoreFaults(spec))).toEqual([]);
});

test.each(others)('$name fails each of its own faults at the default level', async (spec) => {
  const mutants = mutantsOf(spec).filter(({ specific }) => specific);
  expect(mutants).not.toEqual([]);
  const sizeOf = (testCase) => Math.max(workOf(testCase), SMALL_CASE_WORK);
  const cases = (await plannedCases(spec, {}, 0)).sort((a, b) => sizeOf(a) - sizeOf(b));
  expect(survivors(mutants, cases, 0).map(({ name }) => name)).toEqual([]);
});

const narrowOps = ALL_OPS.filter(({ name }) => FULL || name === 'silu_mul');

test.each(narrowOps)(
  '$name fails each fault inside a tiled kernel of 16 or 8 bits',
  { timeout: 3_600_000 },
  async (spec) => {
    for (const kind of FULL ? NARROW_KINDS : NARROW_KINDS.slice(0, 1)) {
      expect((await checkNarrowFaults(spec, kind, 0)).filter(({ caught, error }) => !caught || error)).toEqual([]);
    }
  },
);
