import { mixedCases } from '@opdiff/harness/plan/mixes';
import { compareOrder } from '@opdiff/harness/report';
import { describe, expect, test } from 'vitest';
import { caseOf, check, matvec, planOf } from './support.ts';

/** The params of every call that a kernel with these declarations gets. */
async function callsOf(op, declarations, options = {}) {
  const calls = [];
  const outcome = await check(() => ({ [op]: { ...declarations, run: (_, params) => calls.push(params) } }), options);
  return { calls, ...outcome };
}

test('a kernel that lists no conventions meets only the defaults', async () => {
  const { calls } = await callsOf('matvec', {});
  expect(
    new Set(calls.map(({ w_type, act_type, strided, offsets }) => [w_type, act_type, strided, offsets].join())),
  ).toEqual(new Set(['f32,f32,false,true']));
});

test('a kernel that lists conventions meets each of them and no other, while shrinking too', async () => {
  const { calls, findings } = await callsOf('matvec', { accepts: { w_type: ['q4_k', 'q8_0'], offsets: [false] } });
  expect(new Set(calls.map(({ w_type, offsets }) => `${w_type} ${offsets}`))).toEqual(
    new Set(['q4_k false', 'q8_0 false']),
  );
  expect(findings[0].smallest).toMatch(/rows=1,cols=32,w_type=q8_0/);
});

describe('a kernel for few shapes', () => {
  const wholeTiles = (p) => (p.cols % 192 === 0 && p.rows % 8 === 0) || 'whole tiles';

  test.each([
    ['attention', (p) => (p.tokens === 1 && p.head_dim === 256) || 'one query, head size 256'],
    ['attention', (p) => (p.tokens === 1 && p.heads === 8 && p.kv_heads === 2 && p.head_dim === 96) || 'one model'],
    ['matvec', wholeTiles],
  ])('gets its full number of %s cases, all inside its supports', async (op, supports) => {
    const [wide, planned] = [await planOf(op, {}, 'quick'), await planOf(op, { supports }, 'quick')];
    expect(planned.cases.filter(({ params }) => supports(params) !== true)).toEqual([]);
    expect(planned.cases.length).toBeGreaterThanOrEqual(wide.cases.length);
  });

  test('is called only inside its supports, and the report says what it refused', async () => {
    const narrow = await callsOf('matvec', { supports: wholeTiles });
    expect(narrow.calls).not.toEqual([]);
    expect(narrow.calls.filter((params) => wholeTiles(params) !== true)).toEqual([]);
    expect(narrow.withStatus('skip')[0].reason).toBe('whole tiles');
    expect(narrow.notes).toMatchObject([{ kind: 'not covered', text: expect.stringContaining('never run: ') }]);
  });

  test('that supports nothing is never called, and the report says so', async () => {
    const { calls, results, notes } = await callsOf('silu_mul', { supports: () => 'not today' });
    expect(calls).toEqual([]);
    expect(new Set(results.map(({ status, reason }) => `${status} ${reason}`))).toEqual(new Set(['skip not today']));
    expect(notes).toMatchObject([{ kind: 'unchecked', text: expect.stringMatching(/refused all .*not today/) }]);
  });
});

describe('an honest matvec', () => {
  const ops = () => ({ matvec: matvec() });

  test('gets as many random cases as were asked for, each once', async () => {
    const [none, many] = [await check(ops, { randomCases: 0 }), await check(ops, { randomCases: 40 })];
    expect(new Set(many.results.map((result) => result.case)).size).toBe(none.results.length + 40);
  });

  test('gives the same results in three shards as in one run', async () => {
    const shards = await Promise.all([1, 2, 3].map((index) => check(ops, { shard: { index, count: 3 } })));
    const sizes = shards.map(({ results }) => results.length);
    expect(Math.max(...sizes) - Math.min(...sizes)).toBeLessThanOrEqual(3);
    expect(shards.flatMap(({ results }) => results).sort(compareOrder)).toEqual((await check(ops)).results);
  });

  test('gets the same verdict on a case alone as within a run', async () => {
    const inRun = (await check(ops, { seed: 7 })).results.findLast(({ ratio }) => ratio > 0);
    const [alone] = (await check(ops, { seed: 7, cases: [caseOf(inRun.case)] })).results;
    expect(alone.ratio).toBe(inRun.ratio);
  });

  test('gets new cases while fuzzing', async () => {
    const [planned, fuzzed] = [await check(ops), await check(ops, { fuzzMs: 1000 })];
    expect(new Set(fuzzed.results.map((result) => result.case)).size).toBeGreaterThan(planned.results.length);
    expect(fuzzed.findings).toEqual([]);
  });
});

test('further conventions meet in every pair', async () => {
  const further = {
    w_type: ['f16', 'bf16', 'q4_0', 'q8_0'],
    act_type: ['f16', 'bf16'],
    strided: [true],
    offsets: [false],
  };
  const usual = { w_type: 'f32', act_type: 'f32', strided: false, offsets: true };
  const accepts = Object.fromEntries(Object.entries(further).map(([name, values]) => [name, [usual[name], ...values]]));
  const options = { level: 'default', randomCases: 0, maxWork: 2 ** 17 };
  const { calls } = await callsOf('matvec', { accepts }, options);
  const settings = Object.entries(further).flatMap(([name, values]) => values.map((value) => [name, value]));
  const pairs = settings.flatMap((a) => settings.filter((b) => a[0] < b[0]).map((b) => [a, b]));
  const has = (params, wanted) => wanted.filter(([name, value]) => params[name] === value).length;
  expect(pairs.filter((pair) => !calls.some((params) => has(params, pair) === 2))).toEqual([]);
});

test('a mixed case has every further convention on, but for those that it sets or that the kernel lacks', () => {
  const both = [false, true];
  const conventions = { batched: both, has_mask: both, has_lse: [false], causal: [true, false] };
  const { spec } = caseOf('paged_attention');
  const cases = mixedCases({ spec, conventions, takesConventions: () => true }, 2).map(({ params }) => params);
  expect(cases.map(({ causal }) => causal)).toEqual([true, false, true, false]);
  for (const params of cases) expect(params).toMatchObject({ batched: true, has_mask: true, has_lse: false });
});
