import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ALL_OPS } from '@opdiff/ops/index';
import { describe, expect, test } from 'vitest';
import { ROOT, runForReport, runProgram, tempFolder } from '../support/cli.ts';
import { findPython } from '../support/toolchains.ts';
import { outcomesOf, startPython } from './python-support.ts';
import { execSource } from './support.ts';

const python = findPython();

function clientOf(body: string): string {
  const source = `import ctypes, time\nfrom opdiff_client import *\nbackend = Backend()\n${body}\nbackend.serve()\n`;
  return execSource(python, join(tempFolder({ 'client.py': source }), 'client.py'));
}

describe.skipIf(python === undefined)('kernels on numpy arrays', () => {
  test('have each stray store named, however far it goes', async () => {
    const device = await startPython(
      clientOf(`
stores = {"none": ("y", 0, 0), "end": ("y", 3, 1), "start": ("y", -1, 1), "far": ("y", 9000, 1)}
stores.update(input=("x", 2, 1), padding=("w", 4000, 1), tile=("w", 3 * 4008, 127 * 4008))
for kernel, store in stores.items():
    @backend.op(kernel=kernel, accepts={"strided": [True]})
    def matvec(t, p, store=store):
        t.y = t.w @ t.x
        name, first, count = store
        ctypes.memset(getattr(t, name).ctypes.data + 4 * first, 1, 4 * count)`),
    );
    expect(await outcomesOf(device, ALL_OPS, 'matvec:rows=3,cols=4000,strided=true')).toEqual({
      none: 'pass',
      end: 'wrote past the end of y: element 3, of 3',
      start: 'wrote before the start of y, at element -1',
      far: 'StrayStore: wrote past the end of y: element 9000, of 3',
      input: 'changed the input x[2]',
      padding: 'wrote into the padding after row 0 of w',
      tile: 'wrote past the end of w: element 12024, of 12000',
    });
  });

  test('share a kept weight, which each packs once for each value', async () => {
    const device = await startPython(
      clientOf(`
packs = iter([100, 200, 300])
for kernel in "ab":
    @backend.op(kernel=kernel, pack=lambda w, p: w + next(packs))
    def matvec(t, p):
        t.y = t.packed @ t.x`),
    );
    const [w, x, y] = [0, 1, 2].map(() => device.allocate('f32', 4));
    const write = (buffer, value) => device.write(buffer, 0, new Uint8Array(Float32Array.of(value).buffer));
    const view = (buffer, ...shape) => ({ buffer, dtype: 'f32' as const, shape, offset: 0 });
    const multiply = async (kernel: string) => {
      const operands = { w: view(w, 1, 1), x: view(x, 1), y: view(y, 1) };
      const call = { op: 'matvec', kernel, params: { rows: 1, cols: 1 }, operands, writes: ['y'] };
      await device.run(await device.prepare({ calls: [call] }));
      return new Float32Array((await device.read(y, 0, 4)).buffer)[0];
    };
    write(w, 2);
    write(x, 1);
    expect([await multiply('a'), await multiply('b'), await multiply('a')]).toEqual([102, 202, 102]);
    write(w, 5);
    expect(await multiply('a')).toBe(305);
  });

  test('are timed by the client, without their pack', async () => {
    const source = clientOf(`
clock = [0]
time.perf_counter = lambda: clock[0]
def pack(w, p):
    clock[0] += 1
    return w
@backend.op(pack=pack)
def matvec(t, p):
    clock[0] += 2**-13
    time.sleep(2**-13)
    t.y = t.packed @ t.x`);
    const { report } = await runForReport(['bench', '--backend', source, '--case', 'matvec:rows=3,cols=5']);
    expect(report.results).toMatchObject([{ status: 'pass', timer: 'perf_counter', medianMs: 1000 * 2 ** -13 }]);
  });

  test('the file alone says how to get what torch tensors need', async () => {
    const cwd = tempFolder({ 'opdiff_client.py': readFileSync(join(ROOT, 'clients/python/opdiff_client.py'), 'utf8') });
    const { stderr } = await runProgram(python, ['-c', 'from opdiff_client import Input'], { cwd });
    expect(stderr).toContain('copy that folder too');
  });
});
