import { repairedCase, sizeNames } from '@opdiff/harness/case';
import { COUNT_LIMITS, limitRows } from '@opdiff/harness/plan/limits';
import { ALL_OPS } from '@opdiff/ops/index';
import { expect, test } from 'vitest';

/** The last limit that each of these sizes passes. */
const CANNOT = {
  // The op allows 8 at most.
  'hyper_weights streams': 0,
  // A matrix has this size on both axes: 32,768² elements for each token, or four times as many weights.
  'hyper_mix streams': 4096,
  'lfm2_conv_block hidden': 4096,
  // The reference's work grows with the square of these.
  'short_conv seqs': 4096,
  'expert_route groups_kept': 4096,
};

test('every size of every op passes every count limit, at the default level or the full one', () => {
  const short = {};
  for (const spec of ALL_OPS) {
    const rows = [...spec.cases, ...limitRows(spec)].filter(({ level }) => level === undefined || level === 'full');
    const cases = rows.flatMap((row) => repairedCase(spec, row) ?? []);
    for (const name of sizeNames(spec)) {
      const largest = Math.max(...cases.map(({ params }) => params[name]));
      const passed = COUNT_LIMITS.findLast(({ limit }) => largest > limit)?.limit ?? 0;
      if (passed < 65_535) short[`${spec.name} ${name}`] = passed;
    }
  }
  expect(short).toEqual(CANNOT);
});
