import { BlockingClient } from '@opdiff/backends/exec/blocking-client';
import { builtFile } from '@opdiff/core/built-files';
import { tracedSpecs } from '@opdiff/core/load/traced-specs';
import { messageOf } from '@opdiff/harness/errors';
import { ALL_OPS } from '@opdiff/ops/index';
import { describe, expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { printed } from '../support/modules.ts';
import { findTorch } from '../support/toolchains.ts';
import { outcomesOf, startPython } from './python-support.ts';
import { execSource } from './support.ts';

const python = findTorch();
const FULL = process.env.OPDIFF_FULL === '1';
const clientOf = (file: string) => execSource(python, `test/wire/python/${file}.py`);
const passes = (...kernels: string[]) => Object.fromEntries(kernels.map((kernel) => [kernel, 'pass']));

describe.skipIf(python === undefined)('kernels on torch tensors', () => {
  test('are called in every form, and each stray store and wrong result is named', async () => {
    const source = clientOf('checked');
    const device = await startPython(source);
    const specs = [...(await tracedSpecs(source)), ...ALL_OPS];
    const outcomes = (id: string) => outcomesOf(device, specs, id);
    const pastTheEnd = 'wrote past the end of y: element 3000, of 3000';
    const farPastTheEnd = 'StrayStore: wrote past the end of y: element 20000, of 3000';
    expect(await outcomes('double:rows=3,cols=1000')).toEqual({
      ...passes('returns', 'fills', 'out', 'default', 'partial', 'dict', 'grown', 'own storage'),
      'given overrun': pastTheEnd,
      'returned overrun': pastTheEnd,
      'strided overrun': pastTheEnd,
      'inference overrun': pastTheEnd,
      'step overrun': pastTheEnd,
      'custom op overrun': pastTheEnd,
      'tile overrun': pastTheEnd,
      underrun: 'wrote before the start of y, at element -1',
      far: farPastTheEnd,
      'given far': farPastTheEnd,
      scratch: expect.stringMatching(/past the end of the tensor allocated at .*checked.py:38: element 7, of 7$/),
      unwritten: '1 wrong',
      input: 'changed the input x[0, 0]',
      shape: expect.stringContaining("y has shape [1, 1000], the reference's [3, 1000]"),
      dtype: expect.stringContaining("y is torch.float64, but the reference's is torch.float32"),
      count: expect.stringContaining('returned 2 values, but the reference returns 1'),
      nothing: expect.stringContaining('returned None'),
    });
    expect(await outcomes('pick:rows=3,cols=5,act_type=bf16')).toEqual({
      honest: 'pass',
      'ids changed': 'changed the input ids[0]',
      'mask overrun': 'wrote past the end of keep: element 5, of 5',
    });
    expect(await outcomes('accumulate:rows=3,cols=5')).toEqual({
      ...passes('honest', 'only the sum'),
      'not in place': expect.stringContaining('the reference updates residual'),
    });
    expect(await outcomes('linear:rows=3,act_type=f16')).toEqual(
      passes('itself', 'closure', 'by name', 'by order', 'weights', 'weights and output'),
    );
    expect(await outcomes('activation:act_type=bf16,in_place=true,curve=silu')).toEqual(passes('activation'));
    expect(await outcomes('matvec:rows=3,strided=true')).toEqual({
      packed: 'pass',
      'assigned overrun': 'wrote past the end of y: element 3, of 3',
    });
    expect(await outcomes('elsewhere')).toEqual({ elsewhere: expect.stringContaining('finds no device cuda:99') });
    expect(await outcomes('sticky')).toEqual({
      sticky: expect.stringMatching(/client exited.*illegal memory access/s),
    });
  });

  test("a mistake in check's arguments is told with its line", () => {
    const client = new BlockingClient(clientOf('mistakes'), builtFile('client-thread.js'), 'clients/python');
    const answer = (op: string) => {
      try {
        return client.ask({ header: { type: 'formula', op } }).header;
      } catch (error) {
        return messageOf(error);
      }
    };
    expect(['axes', 'device', 'arguments', 'module', 'twice', 'input'].map(answer)).toEqual([
      expect.stringMatching(/the input x needs its axes.*mistakes.py:8/),
      expect.stringMatching(/'gpu' is no device.*mistakes.py:9/),
      expect.stringMatching(/the kernel takes y, block, but it can be given only the outputs \(y\).*mistakes.py:10/),
      expect.stringMatching(/\(weight \[3, 5\], bias \[3\]\) match .* neither.*mistakes.py:11/),
      expect.stringMatching(/there is an op twice already.*mistakes.py:13/),
      expect.stringMatching(/the input x: distinct is for indices.*mistakes.py:14/),
    ]);
  });

  test.runIf(FULL)('such a mistake ends the run with status 2', async () => {
    const outcome = await runCli(['run', '--backend', clientOf('mistakes')]);
    expect(outcome.status, printed(outcome)).toBe(2);
    expect(outcome.stderr).toContain('mistakes.py:');
    expect(outcome.stderr).not.toContain('Traceback');
  });

  test.runIf(FULL)('stay compiled for more shapes than torch.compile would take', { timeout: 600_000 }, async () => {
    const source = clientOf('compiled');
    const device = await startPython(source);
    const specs = await tracedSpecs(source);
    for (let rows = 2; rows < 13; rows++) {
      const outcomes = await outcomesOf(device, specs, `double:rows=${rows},cols=${rows + 20}`);
      expect(outcomes).toEqual(passes('inductor', 'static', 'dynamic', 'graph break'));
    }
    for (const input of ['unit', 'large']) {
      expect(await outcomesOf(device, specs, `linear:rows=3,input=${input}`)).toEqual(passes('module'));
    }
  });
});
