import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { OpSpec, run, UsageError } from 'opdiff';
import { describe, expect, test } from 'vitest';
import example from '../../examples/own-op/kernels.ts';
import { QuickGelu } from '../../examples/own-op/quick-gelu.ts';
import { ROOT, runCli, runForReport, tempFolder } from '../support/cli.ts';

const SPEC = join(ROOT, 'examples/own-op/quick-gelu.ts');
const cases = ['quick_gelu:count=5'];
const KERNEL = `quick_gelu({ x, y }, { slope }) { y.set(x.map((each) => each / (1 + Math.exp(-slope * each)))); }`;
const plainModule = (before = '') => `${before}\nexport default { name: 'plain', ops: { ${KERNEL} } };`;

test('the example takes under 60 lines with its kernel, and passes', async () => {
  const lines = ['quick-gelu.ts', 'kernels.ts'].flatMap((file) =>
    readFileSync(join(ROOT, 'examples/own-op', file), 'utf8')
      .split('\n')
      .filter(Boolean),
  );
  expect(lines.length).toBeLessThan(60);
  const { summary } = await run({ backends: [example], ops: ['quick_gelu'], cases: 100 });
  expect(summary).toMatchObject({ fail: 0, error: 0, skip: 0 });
  expect(summary.pass).toBeGreaterThan(100);
});

test("a backend module's own op is run unasked, shrunk and diagnosed, and the repeat command works", async () => {
  const { status, report } = await runForReport(['run', '--backend', 'examples/own-op/buggy.ts']);
  expect(status).toBe(1);
  const smallest = expect.stringMatching(/^quick_gelu:count=1\b/);
  expect(report.findings).toMatchObject([{ name: 'quick_gelu', fault: 'sigmoid-negated', smallest }]);
  expect(await runCli(report.findings[0].repeat.replaceAll("'", '').split(' ').slice(1))).toMatchObject({ status: 1 });
});

test.each([
  { how: 'a class in the options', specs: [QuickGelu] },
  { how: 'a path in the options', specs: [SPEC] },
  { how: 'an export of the module', exports: `export { QuickGelu } from '${SPEC}';` },
  { how: 'an export of a module in a browser', exports: `export { QuickGelu } from '${SPEC}';`, browser: true },
])('a spec can be $how', async ({ specs, exports, browser }) => {
  const backend = join(tempFolder({ 'plain.js': plainModule(exports) }), 'plain.js');
  const { summary } = await run({ backends: [backend], specs, cases, browser, startupTimeout: 300_000 });
  expect(summary).toEqual({ pass: 1, fail: 0, error: 0, skip: 0 });
});

test('--op-module may name the op that a backend brings too, and other backends skip it', async () => {
  const backends = ['--backend', 'examples/own-op/kernels.ts', '--backend', 'cpu'];
  const { report } = await runForReport(['run', '--op-module', SPEC, ...backends, '--case', cases[0]]);
  expect(report.results.map(({ status, reason }) => reason ?? status).sort()).toEqual(['not implemented', 'pass']);
});

describe('a malformed spec is refused, with the way out', () => {
  const { params, operands } = new QuickGelu();
  const withY = (change) => ({ operands: { ...operands, y: { ...operands.y, ...change } } });
  const giving = (y) => ({ reference: () => ({ y }) });
  const value = new Float64Array(257);

  test.each([
    [{ name: undefined }, /op QuickGelu in the options is malformed: name is missing/],
    [{ params: undefined }, /params is missing: it must be an object/],
    [{ params: { ...params, count: 257 } }, /params.count must be made with param.size/],
    [{ params: { ...params, input: params.count } }, /params.input is a param that every op has/],
    [withY({ access: 'out' }), /unknown value "out" in operands.y.access/],
    [withY({ access: 'read' }), /it has no output/],
    [withY({ type: 'float' }), /unknown value "float" in operands.y.type/],
    [withY({ shape: [1] }), /operands.y.shape must be a function/],
    [withY({ shape: ({ cout }) => ({ cout }) }), /the shape of y must give whole numbers, not \[undefined\]/],
    [{ families: {} }, /families needs an entry/],
    [{ families: { empty: { draw: () => ({}) } } }, /does not fill x/],
    [{ cases: [{ why: 'a typo', cout: 1 }] }, /unknown param "cout" in cases\[0\]/],
    [{ cases: [{ why: 'impossible', count: 0 }] }, /count must be a whole number/],
    [{ faults: [{ name: 'no-outputs' }] }, /faults\[0\].looksLike is missing/],
    [giving(value), /reference\(\) must give \{ y: \{ value, radius \} \}/],
    [giving({ value: value.subarray(1) }), /all 257 elements/],
    [giving({ value, radius: value.map(() => Number.NaN) }), /a radius of NaN/],
    [{ reference: undefined }, /reference is missing: it must be a method/],
  ])('%#: $1', async (change, message) => {
    const running = run({ backends: ['cpu'], specs: [Object.assign(new QuickGelu(), change)], cases });
    await expect(running).rejects.toThrow(UsageError);
    await expect(running).rejects.toThrow(message);
  });

  test('and so are two ops of one name', async () => {
    await expect(run({ specs: [QuickGelu, class extends QuickGelu {}] })).rejects.toThrow(/Rename one/);
  });

  test('and so is what is no spec', async () => {
    await expect(run({ specs: [OpSpec] })).rejects.toThrow(/must list classes that extend FormulaSpec or OpSpec/);
  });
});
