import { isBlock } from '@opdiff/harness/block/block-spec';
import { mutantsOf } from '@opdiff/harness/simulate/mutant';
import { checkFaults, SMALL_CASE_WORK } from '@opdiff/harness/simulate/score';
import { ALL_OPS } from '@opdiff/ops/index';
import { expect, test } from 'vitest';

const FULL = process.env.OPDIFF_FULL === '1';

const unnamed = (scores) => scores.filter(({ caught, error, fault, namedAs }) => !caught || error || namedAs !== fault);

test.each(ALL_OPS)('$name fails each known fault at the default level, and names it', async (spec) => {
  expect(spec.faults).not.toEqual([]);
  // A block is costly to simulate, and the faults that all ops share are shown on the others.
  const mutants = mutantsOf(spec).filter(({ specific }) => specific || FULL || !isBlock(spec));
  // The small cases settle most faults, at a fraction of the cost.
  const open = unnamed(await checkFaults(spec, { mostWork: SMALL_CASE_WORK }, mutants)).map(({ fault }) => fault);
  const rest = mutants.filter(({ name }) => open.includes(name));
  expect(unnamed(await checkFaults(spec, {}, rest))).toEqual([]);
});
