import { repairedCase } from '@opdiff/harness/case';
import { honestVariantsOf } from '@opdiff/harness/simulate/honest';
import { checkHonest, scoreFaults } from '@opdiff/harness/simulate/score';
import { arange, cat, erased, FormulaSpec, real, size } from '@opdiff/harness/spec';
import fc from 'fast-check';
import { expect, test } from 'vitest';

const FULL = process.env.OPDIFF_FULL === '1';

function specOf(compute) {
  class Op extends FormulaSpec {
    name = 'op';
    params = {
      rows: size('rows', { default: 3, drawUpTo: 9 }),
      cols: size('cols', { default: 9, drawUpTo: 70 }),
      scale: real('scale', { default: 0.3, draws: [1.7] }),
    };
    inputs = { x: ['rows', 'cols'], z: ['rows', 'cols'], w: ['cols', 'cols'] };
    compute = compute;
  }
  return erased(new Op());
}

/** Each keeps the shape [rows, cols]. */
const LINKS = [
  ...'neg abs square exp sin cos tanh erf sigmoid softplus silu gelu relu'.split(' ').map((method) => `t.${method}()`),
  ...'add sub mul div maximum'.split(' ').flatMap((method) => [`t.${method}(z)`, `t.${method}(scale)`]),
  ...'sum mean amax logsumexp'
    .split(' ')
    .flatMap((method) => [`t.sub(t.${method}(-1, true))`, `z.mul(t.${method}(0))`]),
  ...'sqrt rsqrt log'.split(' ').map((method) => `t.abs().add(scale).${method}()`),
  "t.gelu('tanh')",
  't.softmax(-1)',
  't.cumsum(-1)',
  't.matmul(w)',
  't.matmul(w.transpose(0, 1)).add(z)',
  't.where(t.gt(z), x)',
  't.mul(t.square().mean(-1, true).add(1e-6).rsqrt())',
  't.matmul(z.transpose(0, 1)).mul(scale).softmax(-1).matmul(x)',
  't.where(arange(cols).le(arange(rows).unsqueeze(-1)), -Infinity).softmax(-1).matmul(w)',
  'cat([t, z], -1).narrow(-1, 1, cols)',
];

test('no honest variant of a random formula fails', async () => {
  const rows = fc.record({
    rows: fc.integer({ min: 1, max: 9 }),
    cols: fc.constantFrom(1, 2, 3, 8, 33, 70),
    input: fc.constantFrom('unit', 'tiny', 'large', 'negative', 'outliers', 'sparse', 'integers'),
    act_type: fc.constantFrom('f32', 'f32', 'bf16', 'f16'),
  });
  const links = fc.array(fc.constantFrom(...LINKS), { minLength: 1, maxLength: 4 });
  const property = fc.asyncProperty(links, fc.array(rows, { minLength: 1, maxLength: 3 }), async (chain, drawn) => {
    const body = `let t = x; ${chain.map((link) => `t = ${link};`).join(' ')} return t;`;
    const compute = new Function('arange', 'cat', `return ({ x, z, w }, { rows, cols, scale }) => { ${body} }`)(
      arange,
      cat,
    );
    const spec = specOf(compute);
    const cases = drawn.map((row) => repairedCase(spec, row));
    const scores = await checkHonest(spec, await honestVariantsOf(spec), { cases });
    expect(scores.flatMap(({ variant, falseAlarms }) => falseAlarms.map((alarm) => ({ variant, ...alarm })))).toEqual(
      [],
    );
  });
  await fc.assert(property, {
    seed: 1,
    numRuns: FULL ? 5000 : 60,
  });
});

test('the derived cases catch each derived fault, and the diagnosis names it', async () => {
  const spec = specOf(({ x, z }, { scale }) => x.mul(scale).silu().mul(z).mean(-1));
  const scores = await scoreFaults(spec);
  expect(scores.map(({ fault }) => fault)).toEqual(
    expect.arrayContaining([
      'sum-drops-tail',
      'silu-skipped',
      'scale-fixed',
      'silu-rounded-to-bf16',
      'sigmoid-as-ratio',
    ]),
  );
  expect(scores.filter(({ caught, fault, namedAs }) => !caught || namedAs !== fault)).toEqual([]);
});
