import { checkHonest, SMALL_CASE_WORK } from '@opdiff/harness/simulate/score';
import { HONEST_VARIANTS } from '@opdiff/ops/honest/index';
import { ALL_OPS } from '@opdiff/ops/index';
import { expect, test } from 'vitest';

const FULL = process.env.OPDIFF_FULL === '1';
const SEEDS = FULL ? 200 : 2;

test.each(ALL_OPS)(`$name passes each honest variant on ${SEEDS} seeds`, { timeout: SEEDS * 300_000 }, async (spec) => {
  const variants = HONEST_VARIANTS[spec.name] ?? [];
  expect(variants).not.toEqual([]);
  for (let seed = 0; seed < SEEDS; seed++) {
    const mostWork = FULL && seed === 0 ? undefined : SMALL_CASE_WORK;
    const scores = await checkHonest(spec, variants, { seed, mostWork });
    expect(scores.flatMap(({ falseAlarms }) => falseAlarms)).toEqual([]);
    expect(scores.filter(({ cases, skips }) => cases === 0 || skips * 2 > cases)).toEqual([]);
  }
});
