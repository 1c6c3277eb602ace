import { parseCase } from '@opdiff/harness/case-id';
import { drawCase } from '@opdiff/harness/trial/draw';
import { execute } from '@opdiff/harness/trial/execute';
import { ALL_OPS } from '@opdiff/ops/index';
import { expect, test } from 'vitest';
import { runForReport } from '../support/cli.ts';
import { nativeClient, nodeClient, startClient } from './support.ts';

const STRIDED = { accepts: { strided: [false, true] } };

async function damageOn(device, id: string): Promise<string[]> {
  const { damage } = await execute(device, drawCase(parseCase(id, ALL_OPS), 0));
  return damage.map(({ reason }) => reason);
}

test('each stray store of a client is named, also one into a weight that it keeps', async () => {
  const stores = [
    ['', undefined],
    ['y.set(rows, 1)', 'wrote past the end of y: element 2, of 2'],
    ['y.set(-1, 1)', 'wrote before the start of y, at element -1'],
    ['x.set(cols + 2, 1)', 'wrote past the end of x: element 7, of 5'],
    ['w.set(w.stride + cols, 1)', 'wrote into the padding after row 1 of w'],
    ['w.set(w.stride + 3, 77)', 'changed the input w[1, 3]'],
  ];
  const kernel = `kernel(t, { rows, cols }) {
    const { w, x, y } = t;
    matvec(t, { rows, cols });
    [${stores.map(([store]) => `() => { ${store} }`)}][rows - 1]();
  }`;
  const device = await startClient(nativeClient({ ...STRIDED, ops: { matvec: { packs: true } } }, kernel));
  for (const [index, [, reason]] of stores.entries()) {
    expect(await damageOn(device, `matvec:rows=${index + 1},cols=5,strided=true`)).toEqual(reason ? [reason] : []);
  }
});

test('under in_place, an input and an output are one memory between one pair of bands', async () => {
  const kernel = `kernel({ x, y }) {
    if (y.floats.buffer !== x.floats.buffer) throw new Error('not in place');
    for (let i = 0; i < 4; i++) y.set(i, 1);
  }`;
  const device = await startClient(nativeClient({ ops: ['softmax'] }, kernel));
  expect(await damageOn(device, 'softmax:rows=1,cols=4,in_place=true')).toEqual([]);
  expect(await damageOn(device, 'softmax:rows=1,cols=3,in_place=true')).toEqual([
    'wrote past the end of y: element 3, of 3',
  ]);
});

test('of several kernels, the one without a tail check is found and shrunk; an old client gets a note', async () => {
  const kernels = [
    { name: 'even', supports: true },
    { name: 'tiled', params: { cols: [8] } },
  ];
  const options = `
    supports: ({ rows }, kernel) => (kernel === 'even' && rows % 2 === 0) || 'an odd number of rows',
    kernel: (t, { rows, cols }, { kernel }) => matvec(t, { cols, rows: kernel === 'tiled' ? rows + (rows % 2) : rows })`;
  const backends = [nativeClient({ ops: { matvec: kernels } }, options), nodeClient()];
  const cases = ['matvec:rows=6,cols=8', 'matvec:rows=7,cols=8', 'matvec:rows=6,cols=9'];
  const { report, stdout } = await runForReport([
    'run',
    ...backends.flatMap((source) => ['--backend', source]),
    ...cases.flatMap((id) => ['--case', id]),
  ]);
  const statusesOf = (name) =>
    report.results.filter(({ kernel, backend }) => (kernel ?? backend) === name).map(({ status }) => status);
  expect(['even', 'tiled', 'mine'].map(statusesOf)).toEqual([
    ['pass', 'skip', 'pass'],
    ['pass', 'fail', 'skip'],
    ['pass', 'pass', 'pass'],
  ]);
  expect(report.findings).toMatchObject([
    {
      kernel: 'tiled',
      reason: expect.stringContaining('wrote past the end of y'),
      diagnosis: expect.stringContaining('a missing tail check'),
      repeat: expect.stringContaining('--kernel tiled'),
    },
  ]);
  const notes = report.notes.filter(({ text }) => text.includes('guard bands'));
  expect(notes).toMatchObject([{ kind: 'not covered', backend: 'mine' }]);
  expect(stdout).toContain('takes no guard bands');
});
