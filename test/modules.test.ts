import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runCli, runForReport, tempFolder } from './support/cli.ts';
import { casesWithRows, matvecModule, matvecSource, printed } from './support/modules.ts';

const ONE_CASE = casesWithRows(3);

test.each(['k.ts', 'k.mts', 'k.js', 'k.mjs', 'a b/ü #1%.ts'])('%s loads, and leaves nothing behind', async (file) => {
  const cwd = tempFolder({ [file]: matvecModule(), 'package.json': '{ "type": "commonjs" }' });
  const before = readdirSync(cwd, { recursive: true });
  const outcome = await runCli(['run', '--backend', file, ...ONE_CASE], { cwd });
  expect(outcome.status, printed(outcome)).toBe(0);
  expect(readdirSync(cwd, { recursive: true })).toEqual(before);
});

test('a CommonJS module loads', async () => {
  const source = `require('node:assert').ok(__filename.endsWith('k.js')); module.exports = { ops: { ${matvecSource()} } };`;
  const cwd = tempFolder({ 'k.js': source });
  const { report } = await runForReport(['run', '--backend', './k.js', ...ONE_CASE], { cwd });
  expect(report.results).toMatchObject([{ backend: 'k', status: 'pass' }]);
});

test("imports resolve from the module's own folder, and each file knows where it is", async () => {
  const folder = tempFolder({
    'src/k.ts': `
      import assert from 'node:assert/strict';
      import { readFileSync } from 'node:fs';
      import { createRequire } from 'node:module';
      import { defineBackend } from 'opdiff';
      import esm from 'esm-package';
      import cjs from 'cjs-package';
      import { url, Size } from './lib/helper.js';
      import shader from './lib/a.wgsl';
      import notes from './lib/notes.txt?raw';
      import data from './lib/data.json';
      const require = createRequire(import.meta.url);
      assert.deepEqual([shader, notes, data, Size.Large], ['fn f() {}', 'plain', { n: 1 }, 1]);
      assert.match(import.meta.url, /src\\/k.ts$/);
      assert.match(url, /src\\/lib\\/helper.ts$/);
      assert.match(esm, /node_modules\\/esm-package\\/node.js$/);
      assert.match(import.meta.resolve('cjs-package'), /^file:.*cjs-package\\/index.js$/);
      assert.equal(require('cjs-package'), cjs);
      assert.equal(readFileSync(new URL('./lib/notes.txt', import.meta.url), 'utf8'), 'plain');
      export default defineBackend({ name: await Promise.resolve('mine'), ops: { ${matvecSource()} } });`,
    'src/lib/helper.ts': 'export const url: string = import.meta.url; export enum Size { Small, Large }',
    'src/lib/a.wgsl': 'fn f() {}',
    'src/lib/notes.txt': 'plain',
    'src/lib/data.json': '{ "n": 1 }',
    'node_modules/esm-package/package.json':
      '{ "type": "module", "exports": { "module": "./bundlers.js", "import": "./node.js" } }',
    'node_modules/esm-package/node.js': 'export default import.meta.url;',
    'node_modules/esm-package/bundlers.js': 'throw new Error("for bundlers only");',
    'node_modules/cjs-package/index.js': 'module.exports = { folder: __dirname };',
  });
  const outcome = await runCli(['run', '--backend', join(folder, 'src/k.ts'), ...ONE_CASE], { cwd: tempFolder() });
  expect(outcome.status, printed(outcome)).toBe(0);
});

test.each([
  ['plain', ''],
  ['one that reads import.meta', 'console.assert(import.meta.url);'],
])("a kernel's error points at the line in the user's TypeScript: %s", async (_, firstLine) => {
  const cwd = tempFolder({
    'k.ts': `import { fail } from './my lib/fail.ts';\n${matvecModule('fail()')}`,
    'my lib/fail.ts': `${firstLine}\ninterface Gone {\n  a: 1;\n}\nexport function fail(): never {\n  throw new Error('oops');\n}`,
  });
  const { report } = await runForReport(['run', '--backend', './k.ts', ...ONE_CASE], { cwd });
  expect(report.results[0].reason).toContain('oops (at my lib/fail.ts:6:9)');
});

test.each([
  ['does not parse', 'const a = 1;\nconst b = (;\n', /k.ts:2:12: Unexpected ";"/],
  ['does not parse, and reads import.meta', 'import.meta.url;\nconst b = (;\n', /\sk.ts:2:12: Unexpected ";"/],
  ['imports a missing file', `import './gone.ts';`, /k.ts:1:8: Could not resolve ".\/gone.ts"/],
  ['imports a missing text', `import a from './gone.txt?raw'; a();`, /k.ts:1:15: Could not resolve ".\/gone.txt"/],
  ['imports a missing package', `import 'not-installed';`, /Could not resolve "not-installed"/],
  ['throws at once', `\nthrow new Error('early');`, /threw while it was imported: early \(at k.ts:2:7\)/],
  ['has no default export', 'export const ops = {};', /default export of .\/k.ts/],
  ['has no ops', `export default { name: 'a', ops: {} };`, /has no ops/],
  ['misspells an op', `export default { ops: { matvec() {}, rmsnorm() {} } };`, /Did you mean "rms_norm"/],
])('a module that %s is bad input', async (_, source, message) => {
  const outcome = await runCli(['run', '--backend', './k.ts'], { cwd: tempFolder({ 'k.ts': source }) });
  expect(outcome).toMatchObject({ status: 2, stdout: '', stderr: expect.stringMatching(message) });
  expect(outcome.stderr).not.toMatch(/^\s+at /m);
});

test('several kernels of one op each run what they support and accept', async () => {
  const source = `const { matvec: run } = { ${matvecSource()} };
    export default { name: 'mine', ops: { matvec: [
      { name: 'any', run },
      { name: 'even', run, supports: ({ rows }) => rows % 2 === 0 || 'even rows only' },
    ] } };`;
  const cwd = tempFolder({ 'k.mjs': source });
  const cases = [...casesWithRows(2, 3), '--case', 'matvec:w_type=f16'];
  const { status, report } = await runForReport(['run', '--backend', './k.mjs', ...cases], { cwd });
  const of = (name) => report.results.filter(({ kernel }) => kernel === name);
  expect(of('any').map((result) => result.status)).toEqual(['pass', 'pass', 'skip']);
  expect(of('even')[1]).toMatchObject({ status: 'skip', reason: expect.stringContaining('even rows only') });
  expect(status).toBe(0);
});
