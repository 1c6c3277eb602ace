import { checkOps } from '@opdiff/harness/run/op-suite';
import { simulatedBackend } from '@opdiff/harness/simulate/device';
import { mutantsOf } from '@opdiff/harness/simulate/mutant';
import { ALL_OPS } from '@opdiff/ops/index';
import { expect, test } from 'vitest';
import { caseOf, check, matvec, rmsNorm } from './support.ts';

test('a value kept from the first call is told as state, not as a fixed value', async () => {
  const remembering = () => {
    let first: number | undefined;
    return {
      rms_norm(operands, params) {
        first ??= params.eps;
        rmsNorm(operands, { ...params, eps: first });
      },
    };
  };
  const ids = ['cols=8', 'cols=9,eps=0.01,input=tiny', 'cols=10,eps=0.01,input=tiny'];
  const { findings } = await check(remembering, { cases: ids.map((id) => caseOf(`rms_norm:${id}`)) });
  expect(findings).toHaveLength(1);
  expect(findings[0].diagnosis).toMatch(/^state kept between calls/);
});

test('a known fault is not named if the kernel passes where it would show', async () => {
  const cases = [5, 7, 9, 1025, 1029].map((cols) => caseOf(`matvec:rows=3,cols=${cols},input=integers`));
  const diagnosisOf = async (columns) =>
    (await check(() => ({ matvec: matvec({ columns }) }), { cases })).findings[0].diagnosis;
  expect(await diagnosisOf((cols) => (cols > 1024 ? cols - 1 : cols))).toMatch(
    /^the sum over 1,02. columns leaves out column 1,02.,/,
  );
  expect(await diagnosisOf((cols) => cols - 1)).toMatch(/^the last column is left out/);
});

test('faults that a case cannot tell apart are all named', async () => {
  const cases = [caseOf('matvec:rows=3,cols=65,input=integers')];
  const { findings } = await check(() => ({ matvec: matvec({ columns: () => 64 }) }), { cases });
  expect(findings[0].diagnosis).toMatch(/is left out.*; on these cases, .*tail.* would give the same outputs/);
});

test('a small error in one case of many is not put down to rounding', async () => {
  const slightlyOff = matvec({ term: (weight, value) => weight * value * (1 + 2 ** -13) });
  const kernel = (operands, params) => (params.cols === 30 ? slightlyOff : matvec())(operands, params);
  const cases = Array.from({ length: 20 }, (_, index) => caseOf(`matvec:rows=8,cols=${11 + index}`));
  const { findings } = await check(() => ({ matvec: kernel }), { cases });
  expect(findings[0].diagnosis).toMatch(/constant factor/);
});

test('a case that proves nothing still speaks against a fault that would give NaN there', async () => {
  const spec = ALL_OPS.find(({ name }) => name === 'sparse_attention');
  const shell = { precision: { operands: 'bf16', rounding: 'any' } };
  const mutant = { ...mutantsOf(spec).find(({ name }) => name === 'maximum-starts-finite'), ...shell };
  const cases = ['low', 'very_negative'].map((input) => caseOf(`sparse_attention:tokens=2,heads=2,input=${input}`));
  const { results, findings } = await checkOps({ specs: [spec], cases, backends: [simulatedBackend(spec, mutant)] });
  expect(results.map(({ status }) => status)).toEqual(['skip', 'fail']);
  expect(findings).toMatchObject([{ fault: 'maximum-starts-finite', rivals: undefined }]);
});
