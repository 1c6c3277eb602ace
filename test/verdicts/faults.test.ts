import { mutantsOf } from '@opdiff/harness/simulate/mutant';
import { checkFaults, checkHonest, SMALL_CASE_WORK } from '@opdiff/harness/simulate/score';
import { HONEST_VARIANTS } from '@opdiff/ops/honest/index';
import { ALL_OPS } from '@opdiff/ops/index';
import { describe, expect, test } from 'vitest';

const FULL = process.env.OPDIFF_FULL === '1';
const SEEDS = FULL ? 200 : 2;

const unnamed = (scores) => scores.filter(({ caught, error, fault, namedAs }) => !caught || error || namedAs !== fault);

describe.each(ALL_OPS)('$name', (spec) => {
  test('fails each known fault at the default level, and names it', async () => {
    expect(spec.faults).not.toEqual([]);
    // The small cases settle most faults, at a fraction of the cost.
    const open = unnamed(await checkFaults(spec, { mostWork: SMALL_CASE_WORK })).map(({ fault }) => fault);
    const rest = mutantsOf(spec).filter(({ name }) => open.includes(name));
    expect(unnamed(await checkFaults(spec, {}, rest))).toEqual([]);
  });

  test(`passes each honest variant on ${SEEDS} seeds`, { timeout: SEEDS * 300_000 }, async () => {
    const variants = HONEST_VARIANTS[spec.name] ?? [];
    expect(variants).not.toEqual([]);
    for (let seed = 0; seed < SEEDS; seed++) {
      const mostWork = FULL && seed === 0 ? undefined : SMALL_CASE_WORK;
      const scores = await checkHonest(spec, variants, { seed, mostWork });
      expect(scores.flatMap(({ falseAlarms }) => falseAlarms)).toEqual([]);
      expect(scores.filter(({ cases, skips }) => skips * 2 > cases)).toEqual([]);
    }
  });
});
