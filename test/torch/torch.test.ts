import { BlockingClient } from '@opdiff/backends/exec/blocking-client';
import { builtFile } from '@opdiff/core/built-files';
import { tracedSpec, tracedSpecs } from '@opdiff/core/load/traced-specs';
import { repairedCase, sizeNames } from '@opdiff/harness/case';
import { describe, expect, test } from 'vitest';
import { runCli, runForReport, tempFolder } from '../support/cli.ts';
import { printed } from '../support/modules.ts';
import { findTorch } from '../support/toolchains.ts';
import { outcomesOf, startPython } from '../wire/python-support.ts';
import { execSource } from '../wire/support.ts';

const python = findTorch();
const FULL = process.env.OPDIFF_FULL === '1';

describe.skipIf(python === undefined)('a PyTorch function as the spec', () => {
  test('each kind of operator is traced as PyTorch computes it, at the sizes that it takes', async () => {
    const source = execSource(python, 'test/torch/operators.py');
    const starting = startPython(source);
    const specs = await tracedSpecs(source);
    const device = await starting;
    expect(specs.length).toBe(16);
    for (const spec of specs) {
      const all = (size) => Object.fromEntries(sizeNames(spec).map((name) => [name, size]));
      for (const given of [{}, all(1), { ...all(6), input: 'large' }]) {
        const { id } = repairedCase(spec, given);
        expect([id, await outcomesOf(device, specs, id)]).toEqual([id, { [spec.name]: 'pass' }]);
      }
    }
    const repaired = (op, given) =>
      repairedCase(
        specs.find(({ name }) => name === op),
        given,
      ).params;
    // Halves of three columns broadcast, and so raise nothing.
    expect(repaired('views', { cols: 3 }).cols).toBe(4);
    expect(repaired('grouped_scores', { heads: 7, kv_heads: 3 })).toMatchObject({ heads: 9, kv_heads: 3 });
    expect(repaired('grouped_scores', { heads: 3, kv_heads: 1 })).toMatchObject({ heads: 3, kv_heads: 1 });
    expect(repaired('module', { cols: 1 }).cols).toBe(12);
    expect(repaired('cache_write', { rows: 2, count: 9 })).toMatchObject({ rows: 9, count: 9 });
    // One row, picked 8,200 times, is no 8,200 independent draws.
    expect(await outcomesOf(device, specs, 'indexing:rows=2,cols=2,count=8200')).toEqual({ indexing: 'pass' });
  });

  test('what no formula can hold is refused, with the operator and the line', async () => {
    const source = execSource(python, 'test/torch/refused.py');
    const client = new BlockingClient(source, builtFile('client-thread.js'), 'clients/python');
    const refusals = {
      chooses: /topk at test.torch.refused.py:19 cannot be traced: .* indices as an input/,
      indices: /the indices of max at test.torch.refused.py:20 cannot be traced/,
      branches: /refused.py:21 cannot be traced: a formula cannot branch on values/,
      random: /rand_like at .*:22 cannot be traced: it is random/,
      unknown: /bessel_j0 at .*:23 cannot be traced/,
      mismatch: /on x \[3, 65\], the reference raises RuntimeError at .*:24: size mismatch/,
      root: /y holds NaN .*range=/,
      remembers: /the trace of remembers is not what its reference computes/,
      collides: /indices ids, of which two may be equal: add distinct=True/,
      arguments: /missing 1 required .*\nIt is called with \(x\)\. List each tensor in inputs=/,
      endless: /still running at test.torch.refused.py:\d+ .*endless loop/,
    };
    for (const [op, message] of Object.entries(refusals)) {
      await expect(tracedSpec(client, source, op), op).rejects.toThrow(message);
    }
  });

  test('a run finds a term that a bf16 kernel loses inside a module, and passes the module', async () => {
    const cwd = tempFolder({
      'mine.py': `
import torch
from opdiff_client import Backend
module = torch.nn.Sequential(torch.nn.Linear(160, 48), torch.nn.SiLU(), torch.nn.Linear(48, 160))
def loses(x):
    return module(x * (torch.arange(160) != 37))
backend = Backend("mine")
backend.check("mlp", {"right": module, "loses": loses}, module, inputs={"x": ("rows", "cols")}, dtype=torch.bfloat16)
backend.serve()
`,
    });
    const cases = FULL ? [] : ['--case', 'mlp:rows=3,cols=160,act_type=bf16,input=sweep'];
    const outcome = await runForReport(['run', 'mlp', '--backend', execSource(python, 'mine.py'), ...cases], { cwd });
    expect(outcome.status, printed(outcome)).toBe(1);
    const failed = outcome.report.results.filter(({ status }) => status !== 'pass').map(({ kernel }) => kernel);
    expect([...new Set(failed)]).toEqual(['loses']);
  });

  test.runIf(FULL)(
    'an operator that cannot be traced is status 2, and every operator passes its quick cases',
    async () => {
      const refused = await runCli(['run', '--backend', execSource(python, 'test/torch/refused.py')]);
      expect([refused.status, refused.stderr]).toEqual([2, expect.stringMatching(/^error: chooses of .*topk at/)]);
      const all = await runCli(['run', '--level', 'quick', '--backend', execSource(python, 'test/torch/operators.py')]);
      expect(all.status, printed(all)).toBe(0);
    },
  );
});

test('an op that only a crashed client could know is no misspelling', async () => {
  const outcome = await runCli(['run', 'mine', '--backend', 'exec:exit 7']);
  expect(outcome.status, printed(outcome)).toBe(3);
  expect(outcome.stdout).toContain('exited with status 7');
});

test('a client that never serves is told so, with no table to push that off the screen', async () => {
  const { status, stdout } = await runCli(['run', '--backend', 'exec:exit 0']);
  expect([status, stdout]).toEqual([3, expect.stringContaining('backend.serve()')]);
  expect(stdout).not.toContain('matvec');
});

test('a Python file without exec: is told the command', async () => {
  const { status, stderr } = await runCli(['run', '--backend', 'mine.py']);
  expect([status, stderr]).toEqual([2, expect.stringContaining("--backend 'exec:python3 mine.py'")]);
});
