import { repairedCase } from '@opdiff/harness/case';
import { changedOutputs, withTermCounts } from '@opdiff/harness/diagnose/formula-changes';
import { roundTo } from '@opdiff/harness/float';
import { reductionsOf } from '@opdiff/harness/formula/sweeps';
import { furtherTurns } from '@opdiff/harness/plan/turns';
import { FULL_PRECISION, VALUES_ONLY } from '@opdiff/harness/precision';
import { arange, erased, FormulaSpec, size } from '@opdiff/harness/spec';
import { tensorOfValues, valuesOf } from '@opdiff/harness/tensor';
import { drawCase } from '@opdiff/harness/trial/draw';
import { judge } from '@opdiff/harness/trial/judge';
import { expect, test } from 'vitest';

const rows = size('rows', { default: 3, drawUpTo: 9 });

class Mlp extends FormulaSpec {
  name = 'mlp';
  params = { rows };
  inputs = { x: ['rows', 72], gate: [200, 72], up: [200, 72], down: [72, 200] };
  compute({ x, gate, up, down }) {
    const linear = (input, w) => input.matmul(w.transpose(0, 1));
    return linear(linear(x, gate).silu().mul(linear(x, up)), down);
  }
}

class Decode extends FormulaSpec {
  name = 'decode';
  params = { rows };
  inputs = { q: ['rows', 16], k: [300, 16], v: [300, 16], last: { shape: [1], type: 'i32', range: [0, 299] } };
  compute({ q, k, v, last }) {
    return q.matmul(k.transpose(0, 1)).mul(0.25).where(arange(300).le(last), -Infinity).softmax(-1).matmul(v);
  }
}

test.each([new Mlp(), new Decode()])(
  'the sweeps of $name show a term lost from any sum of fixed length, in bf16',
  (op) => {
    const spec = erased(op);
    const sweeps = spec.cases.filter(({ input }) => input?.startsWith('sweep'));
    const named = sweeps.map((row) => repairedCase(spec, { ...row, act_type: 'bf16' }));
    const probes = [...named, ...furtherTurns(named)].map((each) => drawCase(each, 0));
    const shows = (drawn, sum, place) => {
      const call = spec.callOn(drawn.inputs, drawn.params);
      const target = reductionsOf(call.formula)[sum];
      const { y } = changedOutputs(call, VALUES_ONLY, (step, original) =>
        original === target ? withTermCounts(step, (at) => Number(at !== place)) : undefined,
      );
      const got = { y: tensorOfValues('bf16', drawn.operand('y').shape, y.value) };
      return judge(got, drawn.expected(drawn.arithmetic({ ...FULL_PRECISION, operands: 'bf16' }, false))).wrong > 0;
    };
    for (const [sum, { args }] of reductionsOf(spec.formulaAt(named[0].params)).entries()) {
      const length = args[0].shape.at(-1);
      const places = [0, 5, 11, length >> 1, length - 2, length - 1];
      expect([sum, places.filter((place) => !probes.some((drawn) => shows(drawn, sum, place)))]).toEqual([sum, []]);
    }
  },
);

class Capped extends FormulaSpec {
  name = 'capped';
  params = { rows };
  inputs = { q: ['rows', 4, 24], k: ['rows', 7, 24], v: ['rows', 7, 2] };
  compute({ q, k, v }) {
    const scores = q.matmul(k.transpose(1, 2)).mul(24 ** -0.5);
    return scores.div(30).tanh().mul(30).softmax(-1).matmul(v);
  }
}

test('pairs of scores show a scale that is 3% off under a cap, and pass a kernel that rounds each step', () => {
  const spec = erased(new Capped());
  const row = spec.cases.find(({ input, rows }) => input === 'score_pair' && rows === 259);
  const drawn = drawCase(repairedCase(spec, { ...row, act_type: 'bf16' }), 0);
  const expected = drawn.expected(drawn.arithmetic({ ...FULL_PRECISION, operands: 'bf16' }, false));
  const [q, k] = [valuesOf(drawn.inputs.q), valuesOf(drawn.inputs.k)];
  const round = (value) => roundTo('bf16', value);
  const wrongWith = (factor) => {
    const y = expected.y.value.map((_, at) => {
      const [query, head] = [at >> 1, at >> 3];
      const product = k[(7 * head + 1) * 24 + q.subarray(24 * query).indexOf(1)];
      const score = round(30 * round(Math.tanh(round(round(product * round(factor * 24 ** -0.5)) / 30))));
      return round(Math.exp(score)) / round(1 + round(Math.exp(score)));
    });
    return judge({ y: tensorOfValues('bf16', [259, 4, 2], y) }, expected).wrong > 0;
  };
  expect([0.97, 1, 1.03].map(wrongWith)).toEqual([true, false, true]);
});
