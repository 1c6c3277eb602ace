import { operandsOf, repairedCase } from '@opdiff/harness/case';
import { drawCase } from '@opdiff/harness/trial/draw';
import { ALL_OPS } from '@opdiff/ops/index';
import { expect, test } from 'vitest';
import { builtIn, check, failures, filled } from '../model/support.ts';

const indexInputs = (spec, params) =>
  operandsOf(spec, params).filter(({ dtype, access }) => dtype === 'i32' && access !== 'write');

/** The families that give a negative index, at the default sizes and with fewer rows than slots. */
function negativeFamilies(spec, negative_indices) {
  const rows = Object.keys(spec.families).flatMap((input) => [{ input }, { input, capacity: 2 }]);
  const cases = rows.flatMap((row) => repairedCase(spec, { ...row, has_selected: true, negative_indices }) ?? []);
  const hasNegative = (testCase) => {
    const { inputs } = drawCase(testCase, 0);
    return indexInputs(spec, testCase.params).some(({ name }) => inputs[name].data.some((index) => index < 0));
  };
  return cases.filter(hasNegative).map(({ params }) => params.input);
}

test.each(ALL_OPS.filter(({ params }) => 'negative_indices' in params))(
  '$name draws −1 only for a kernel that takes it',
  (spec) => {
    expect(negativeFamilies(spec, true)).not.toEqual([]);
    expect(negativeFamilies(spec, false)).toEqual([]);
  },
);

test('a model gives such a kernel the calls that cannot hold −1, and no others', async () => {
  const indexOf = { expert_matmul: 'ids', scatter_rows: 'targets', sparse_attention: 'indices' };
  const least = {};
  const watched = ([op, name]) => {
    const run = (operands, ...rest) => {
      least[op] = Math.min(least[op] ?? 0, ...operands[name]);
      builtIn(op)(operands, ...rest);
    };
    return [op, run];
  };
  const ops = Object.fromEntries(Object.entries(indexOf).map(watched));
  const backend = filled(ops, { accepts: { negative_indices: [false] } });
  expect(failures(await check('deepseek-v4-tiny', backend, { fill: true, layers: [2], generate: 1 }))).toEqual([]);
  expect(least).toEqual({ expert_matmul: 0, scatter_rows: 0 });
});
