import { expect, test } from 'vitest';
import { importBundled } from '../support/bundled.ts';

const { ALL_OPS, checkHonest, HONEST_VARIANTS, SMALL_CASE_WORK } = await importBundled(
  '@opdiff/ops/index',
  '@opdiff/ops/honest/index',
  '@opdiff/harness/simulate/score',
);

const FULL = process.env.OPDIFF_FULL === '1';
const SEEDS = FULL ? 200 : 1;

test.each(ALL_OPS)('$name passes each honest variant', { timeout: SEEDS * 300_000 }, async (spec) => {
  const variants = HONEST_VARIANTS[spec.name] ?? [];
  expect(variants).not.toEqual([]);
  for (let seed = 0; seed < SEEDS; seed++) {
    const mostWork = FULL && seed === 0 ? undefined : SMALL_CASE_WORK;
    const scores = await checkHonest(spec, variants, { seed, mostWork });
    expect(scores.flatMap(({ falseAlarms }) => falseAlarms)).toEqual([]);
    expect(scores.filter(({ cases, skips }) => cases === 0 || skips * 2 > cases)).toEqual([]);
  }
});
