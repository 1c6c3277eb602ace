import { parseCase } from '@opdiff/harness/case-id';
import { honestVariantsOf } from '@opdiff/harness/simulate/honest';
import { checkHonest, SMALL_CASE_WORK } from '@opdiff/harness/simulate/score';
import { ALL_OPS } from '@opdiff/ops/index';
import { expect, test } from 'vitest';

const FULL = process.env.OPDIFF_FULL === '1';
const SEEDS = FULL ? 200 : 1;
/** Their plans, one for each variant, take longer than all other ops. Short of the full size they get half a quick one. */
const COSTLY = ['matvec', 'grouped_matmul', 'expert_matmul', 'short_conv', 'rope', 'attention', 'paged_attention'];

test.each(ALL_OPS)('$name passes each honest variant', { timeout: SEEDS * 300_000 }, async (spec) => {
  const variants = await honestVariantsOf(spec);
  expect(variants).not.toEqual([]);
  for (let seed = 0; seed < SEEDS; seed++) {
    const maxWork = FULL ? (seed === 0 ? 2 ** 20 : SMALL_CASE_WORK) : SMALL_CASE_WORK / 8;
    const part = !FULL && COSTLY.includes(spec.name) ? { level: 'quick', shard: { index: 1, count: 2 } } : {};
    const scores = await checkHonest(spec, variants, { seed, maxWork, ...part });
    expect(scores.flatMap(({ falseAlarms }) => falseAlarms)).toEqual([]);
    expect(scores.filter(({ cases, skips }) => cases === 0 || skips * 2 > cases)).toEqual([]);
  }
});

test('a key element that cancels in the convolution does not leave its row of the state without a radius', async () => {
  const id =
    'qwen35_delta_block:tokens=4,hidden=17,key_heads=2,value_heads=2,key_dim=10,value_dim=12,width=2,eps=0.25,' +
    'w_type=f16,act_type=f16,offsets=false,input=fresh';
  const testCase = parseCase(id, ALL_OPS);
  const variants = await honestVariantsOf(testCase.spec);
  const scores = await checkHonest(testCase.spec, variants, { seed: 62, cases: [testCase] });
  expect(scores).toMatchObject(variants.map(() => ({ cases: 1, falseAlarms: [], skips: 0 })));
});
