import { caseProblem, completeParams, makeCase } from '@opdiff/harness/case';
import { parseCase } from '@opdiff/harness/case-id';
import { sampleCases } from '@opdiff/harness/plan/arbitrary';
import { ALL_OPS, OPS } from '@opdiff/ops/index';
import { describe, expect, test } from 'vitest';
import { caseOf } from './support.ts';

test('no two ops share a name', () => {
  expect(Object.keys(OPS)).toEqual(ALL_OPS.map(({ name }) => name));
});

describe.each(ALL_OPS)('$name', (spec) => {
  test('has valid defaults, and named cases that are valid as written', () => {
    const problems = [{ why: 'defaults' }, ...spec.cases].map((row) => [
      row.why,
      caseProblem(spec, completeParams(spec, row)),
    ]);
    expect(problems.filter(([, problem]) => problem !== undefined)).toEqual([]);
  });

  test('draws random cases whose ids lead back to them and are safe in a shell', () => {
    const cases = sampleCases(spec, {}, { seed: 1, count: 40, maxWork: 2 ** 16 });
    expect(cases.length).toBeGreaterThan(10);
    for (const { id, params } of cases) {
      expect(id).toMatch(/^[\w:=,.+-]+$/);
      expect(parseCase(id, ALL_OPS).params).toEqual(params);
    }
  });
});

test('an id is the same however it was spelt', () => {
  expect(caseOf('matvec:cols=65, w_type=f32,rows=3.0').id).toBe('matvec:rows=3,cols=65');
  expect(caseOf('matvec').id).toBe(makeCase(OPS.matvec, {}).id);
});

test.each([
  ['matvek:rows=1', /unknown op "matvek"\. Did you mean "matvec"/],
  ['matvec:row=1', /unknown param "row" of matvec\. Did you mean "rows"/],
  ['matvec:constructor=1', /unknown param "constructor"/],
  ['matvec:rows', /"rows" is not param=value/],
  ['matvec:rows=1,rows=2', /rows is given twice/],
  ['matvec:rows=0x10', /rows must be a number/],
  ['matvec:rows=1.5', /rows must be a whole number, 1 or more, not 1.5/],
  ['matvec:input=integer', /Did you mean "integers"/],
  ['matvec:cols=65,w_type=q4_k', /multiple of 256/],
  ['rope:rotary_dim=7', /rotary_dim/],
  ['kv_cache_append_head_major:capacity=4,cache_len=3,new_tokens=2', /capacity/],
  ['rows=1', /must start with the name of an op/],
])('%s is refused with its cause', (id, message) => {
  expect(() => caseOf(id)).toThrow(message);
});
