import { cpSync, existsSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { CLI, runProgram, tempFolder } from '../support/cli.ts';
import { printed } from '../support/modules.ts';
import { findTorch } from '../support/toolchains.ts';
import { CLIENT, runPytest } from './pytest-support.ts';

const FULL = process.env.OPDIFF_FULL === '1';
const python = findTorch() ?? '';

const KERNELS = `
import os
from opdiff_client import Backend, BackendAbsent

backend = Backend("mine")
print("a print is no frame")

@backend.op
def matvec(t, p):
    end = p.cols - p.cols % int(os.environ["BLOCK"])
    t.y = t.w[:, :end] @ t.x[:end]

@backend.op(accepts={"ties": ["any"]}, supports=lambda p: p.cols <= 8 or "too wide")
def argmax(t, p):
    t.index = t.x.argmax(axis=-1)

def needs_gpu(p):
    raise BackendAbsent("no GPU here")

backend.op(print, name="softmax", supports=needs_gpu)
backend.op(print, name="silu_mul", supports=lambda p: "never")
backend.serve()
`;

const CHECKS = `
import torch
from opdiff_client import Backend

backend, inputs = Backend(), {"x": ("rows", "cols")}
backend.check("double", {"right": lambda x: x * 2, "wrong": lambda x: x * 2.06}, lambda x: x + x, inputs=inputs)
backend.check("spectrum", lambda x: x, lambda x: torch.fft.fft(x).real, inputs=inputs)
test_all = backend.pytest(level="quick")
backend.serve()
`;

const LIB = `it's a "folder"/lib`;

/** A project whose folders' names need quotes, and whose kernels need its package and its conftest.py. */
function project(call = 'level="quick", seed=7, flags=["--cases", "0"]'): string {
  return tempFolder({
    [`${LIB}/__init__.py`]: '',
    [`${LIB}/kernels.py`]: KERNELS,
    [`${LIB}/tests/__init__.py`]: '',
    [`${LIB}/tests/conftest.py`]: 'import os\nos.environ["BLOCK"] = "4"\n',
    [`${LIB}/tests/test_all.py`]: `from ..kernels import backend\nchecks = backend.pytest(${call})\n`,
  });
}

/** One file, whose kernel is added after the call. `start` is run only in the backend's process. */
function oneFile(start = 'pass', call = ''): string {
  return `
import os
import opdiff_client

if "OPDIFF_WIRE" in os.environ:
    ${start}
backend = opdiff_client.Backend()
test_kernels = backend.pytest(${call})
backend.op(print, name="argmax")
`;
}

describe.skipIf(!python)('backend.pytest()', () => {
  test("each kernel's test has opdiff's verdict, from one run, and the repeat command works", async () => {
    const cwd = project();
    const { outcomes, stdout } = await runPytest(python, [], { cwd });
    expect(outcomes).toEqual({
      'checks[matvec]': ['failed', expect.stringMatching(/^matvec on mine: .*last partial block of columns/)],
      'checks[argmax]': ['passed', ''],
      'checks[softmax]': ['skipped', expect.stringContaining('no GPU here')],
      'checks[silu_mul]': ['failed', expect.stringMatching(/went unchecked: .*\(never\)/)],
    });
    expect(stdout).toMatch(/^SKIP \d+ of argmax on mine: too wide$/m);
    expect(stdout.match(/Captured stderr call/g)).toHaveLength(1);
    expect(stdout).not.toContain('opdiff_pytest/');

    const repeat = /^ {2}repeat +(.* --seed 7 .*)$/m.exec(outcomes['checks[matvec]'][1])?.[1] ?? '';
    const pasted = await runProgram('sh', ['-c', repeat], { cwd });
    expect([pasted.status, pasted.stdout], printed(pasted)).toEqual([1, expect.stringContaining('1 of 1 case')]);
  });

  test('a client that dies fails, as does a backend without kernels; an absent one skips', async () => {
    const cwd = tempFolder({
      'test_dies.py': oneFile('raise ImportError("no libmine")').replace('test_kernels', 'test_dies'),
      'test_absent.py': oneFile('opdiff_client.absent("no TPU")').replace('test_kernels', 'test_absent'),
      'test_module.py': 'import opdiff_client\nopdiff_client.absent("no NPU")\n',
      'test_empty.py': 'import opdiff_client\ntest_empty = opdiff_client.Backend().pytest()\n',
    });
    const { outcomes, stdout } = await runPytest(python, ['-rs'], { cwd });
    expect(outcomes).toEqual({
      'test_dies[argmax]': ['failed', expect.stringMatching(/is broken: .*ImportError: no libmine/s)],
      'test_absent[argmax]': ['skipped', expect.stringContaining('no TPU')],
      'test_empty[None]': ['failed', expect.stringContaining('has no kernels')],
    });
    expect(stdout).toMatch(/^SKIPPED .*no NPU$/m);
  });

  test('without opdiff or without Node, it fails with the way out', async () => {
    const cwd = tempFolder({ 'test_one.py': oneFile() });
    cpSync(CLIENT, join(cwd, 'client'), { recursive: true });
    const env = { PATH: cwd, PYTHONPATH: join(cwd, 'client') };
    const message = async () => (await runPytest(python, ['test_one.py'], { cwd, env })).outcomes;
    expect(await message()).toEqual({ 'test_kernels[argmax]': ['failed', expect.stringContaining('set OPDIFF_BIN')] });
    mkdirSync(join(cwd, 'node_modules/.bin'), { recursive: true });
    symlinkSync(CLI, join(cwd, 'node_modules/.bin/opdiff'));
    expect(await message()).toEqual({ 'test_kernels[argmax]': ['failed', expect.stringContaining('needs Node.js')] });
  });

  test.runIf(FULL)('-k leaves the other kernels unrun, and OPDIFF_REQUIRE forbids the skip', async () => {
    const cwd = project('level="quick", flags=["--save-failures", "saved"]');
    const { outcomes } = await runPytest(python, ['-k', 'softmax'], { cwd, env: { OPDIFF_REQUIRE: '1' } });
    expect(outcomes).toEqual({ 'checks[softmax]': ['failed', expect.stringContaining('required, but absent')] });
    expect(existsSync(join(cwd, 'saved')) ? readdirSync(join(cwd, 'saved')) : []).toEqual([]);
  });

  test.runIf(FULL)(
    'each named kernel has its own verdict, and a reference that cannot be traced fails alone',
    async () => {
      const cwd = tempFolder({ 'test_checks.py': CHECKS });
      expect((await runPytest(python, [], { cwd })).outcomes).toEqual({
        'test_all[double-right]': ['passed', ''],
        'test_all[double-wrong]': [
          'failed',
          expect.stringMatching(/^double on test_checks \(wrong\): .*factor of 1.03/),
        ],
        'test_all[spectrum]': [
          'failed',
          expect.stringMatching(/^spectrum .*fft at test_checks.py:\d+ cannot be traced/),
        ],
      });
      const { outcomes } = await runPytest(python, ['-k', 'wrong'], { cwd });
      expect(outcomes).toEqual({ 'test_all[double-wrong]': ['failed', expect.stringContaining('factor of 1.03')] });
    },
  );

  test.runIf(FULL)("a bad option fails with opdiff's message", async () => {
    const cwd = tempFolder({ 'test_one.py': oneFile('pass', 'level="slow"') });
    const { outcomes } = await runPytest(python, [], { cwd, env: { OPDIFF_BIN: CLI } });
    expect(outcomes).toEqual({ 'test_kernels[argmax]': ['failed', expect.stringMatching(/^unknown level "slow"/)] });
  });
});
