import { expect, test } from 'vitest';
import { withWeights } from './adapters.ts';
import { decode, HALVES, roundToQ8 } from './formats.ts';
import { matmul } from './kernels.ts';
import { checkSmall } from './support.ts';

const kernelsOf = (results) => [...new Set(results.map(({ kernel }) => kernel))].sort();
const rounding = (round) => (operands, params) =>
  matmul({ ...operands, w: operands.w.map(round), x: operands.x.map(round) }, params);

test('`pack` gets the stored weights, and the kernel gets what it returned', async () => {
  const { findings, withStatus } = await checkSmall('matvec', {
    accepts: { w_type: ['q4_0', 'f16'] },
    pack: async (weights, { w_type }) => decode(weights, w_type),
    run: ({ x, y }, params, { packed }) => matmul({ w: packed, x, y }, params),
  });
  expect(findings).toEqual([]);
  expect(withStatus('pass').length).toBeGreaterThan(8);
});

test('each named kernel of an op runs what it supports and answers for itself', async () => {
  const { findings, withStatus } = await checkSmall('matmul', [
    { name: 'decode', supports: ({ tokens }) => tokens === 1 || 'one token', run: matmul },
    { name: 'quantized', accepts: { w_type: ['q8_0'] }, run: withWeights(matmul, 'q8_0') },
    { name: 'first-token', run: (operands, params) => matmul(operands, { ...params, tokens: 1 }) },
  ]);
  expect(kernelsOf(findings)).toEqual(['first-token']);
  expect(kernelsOf(withStatus('pass'))).toEqual(['decode', 'first-token', 'quantized']);
  for (const result of withStatus('pass').filter(({ kernel }) => kernel === 'decode'))
    expect(result.case).toMatch(/tokens=1\b/);
});

test('`precision` as a function widens the bound only for the params that it names', async () => {
  const precision = ({ tokens }) => (tokens > 4 ? { operands: 'f16' } : {});
  const halves = rounding(HALVES.f16.round);
  const { withStatus } = await checkSmall('matmul', [
    {
      name: 'as-declared',
      precision,
      run: (operands, params) => (params.tokens > 4 ? halves : matmul)(operands, params),
    },
    { name: 'always', precision, run: halves },
  ]);
  expect(kernelsOf(withStatus('fail'))).toEqual(['always']);
  for (const result of withStatus('fail')) expect(result.case).toMatch(/tokens=[1-4]\b/);
});

test('8-bit activations pass when declared, and are named when not', async () => {
  const accepts = { w_type: ['q8_0'] };
  const precision = { operands: 'q8' };
  const quantizing = (change) =>
    withWeights((operands, params) => matmul({ ...operands, x: change(roundToQ8(operands.x)) }, params), 'q8_0');
  const { findings, withStatus } = await checkSmall('matvec', [
    { name: 'declared', accepts, precision, run: quantizing((x) => x) },
    { name: 'undeclared', accepts, run: quantizing((x) => x) },
    { name: 'drops-a-term', accepts, precision, run: quantizing((x) => x.fill(0, -1)) },
  ]);
  expect(kernelsOf(withStatus('pass'))).toContain('declared');
  expect(kernelsOf(findings)).toEqual(['drops-a-term', 'undeclared']);
  expect(findings.find(({ kernel }) => kernel === 'undeclared').diagnosis).toMatch(/activations: 'q8'/);
});
