import { repairedCase } from '@opdiff/harness/case';
import { changedOutputs, withTermCounts } from '@opdiff/harness/diagnose/formula-changes';
import { reductionsOf } from '@opdiff/harness/formula/sweeps';
import { furtherTurns } from '@opdiff/harness/plan/turns';
import { FULL_PRECISION, VALUES_ONLY } from '@opdiff/harness/precision';
import { arange, erased, FormulaSpec, size } from '@opdiff/harness/spec';
import { tensorOfValues } from '@opdiff/harness/tensor';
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
