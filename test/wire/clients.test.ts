import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { FormulaSpec, param, run } from 'opdiff';
import { describe, expect, test } from 'vitest';
import { ROOT, runForReport, tempFolder } from '../support/cli.ts';
import { casesWithRows, printed } from '../support/modules.ts';
import { findPython } from '../support/toolchains.ts';
import { execSource, nodeClient } from './support.ts';

const python = findPython();
const GUIDE = readFileSync(join(ROOT, 'docs/wire.md'), 'utf8');

function pythonClient(body: string): string {
  const source = `import os\nimport numpy as np\nfrom opdiff_client import *\n${body}\nbackend.serve()\n`;
  return execSource(python, join(tempFolder({ 'client.py': source }), 'client.py'));
}

const runCases = (source: string, ...ids: string[]) =>
  runForReport(['run', '--backend', source, ...ids.flatMap((id) => ['--case', id])]);
const statuses = ({ results }) => results.map(({ status }) => status);
const passedOps = ({ results }) => new Set(results.filter(({ status }) => status === 'pass').map(({ name }) => name));

/** The bytes that the guide's session sends in one direction. */
function sessionBytes(arrow: string): Buffer {
  const session = /## A session.*?```text\n(.*?)```/s.exec(GUIDE)[1];
  const frames = session.split(/^(?=[→←])/m).filter((frame) => frame.startsWith(arrow));
  const lines = frames.flatMap((frame) => frame.slice(1).split('\n')).map((line) => line.replace(/#.*/, '').trim());
  return Buffer.concat(
    lines.map((line) => (line.includes('"') ? Buffer.from(line) : Buffer.from(line.replaceAll(' ', ''), 'hex'))),
  );
}

test("the guide's session is what opdiff sends, and its replies pass", async () => {
  const [requests, replies] = [sessionBytes('→'), sessionBytes('←')];
  const cwd = tempFolder();
  const args = ['run', '--backend', `exec:tee sent | ${nodeClient().slice('exec:'.length)}`];
  const { report } = await runForReport([...args, '--case', 'matvec:rows=1,cols=2,input=integers'], { cwd });
  expect(statuses(report)).toEqual(['pass']);
  expect(readFileSync(join(cwd, 'sent')).subarray(0, requests.length)).toEqual(requests);
  const answered = spawnSync(nodeClient().slice('exec:'.length), { shell: true, input: requests }).stdout;
  const helloBytes = 8 + replies.readUInt32LE(4);
  expect(JSON.parse(replies.toString('utf8', 8, helloBytes))).toEqual({ name: 'mine', ops: ['matvec'] });
  expect(answered.subarray(8 + answered.readUInt32LE(4))).toEqual(replies.subarray(helloBytes));
});

describe.skipIf(python === undefined)('the Python client', () => {
  test('passes with the example, in every convention that it accepts', async () => {
    const source = execSource(python, 'examples/python/backend.py');
    const outcome = await runForReport([
      'run',
      'rms_norm',
      'softmax',
      'argmax',
      'short_conv',
      '--cases',
      '0',
      '--backend',
      source,
    ]);
    expect(outcome.status, printed(outcome)).toBe(0);
    expect(passedOps(outcome.report)).toEqual(new Set(['rms_norm', 'softmax', 'argmax', 'short_conv']));
    const cases = outcome.report.results.map((result) => result.case).join(' ');
    for (const param of ['strided=true', 'in_place=true', 'has_weight=false']) expect(cases).toContain(param);
    expect(outcome.report.results).toContainEqual(expect.objectContaining({ reason: 'filters of up to 4 taps' }));
  });

  test('runs a model with --fill', async () => {
    const outcome = await runForReport([
      'model',
      'tiny-lfm2',
      '--fill',
      '--backend',
      execSource(python, 'examples/python/backend.py'),
    ]);
    expect(outcome.status, printed(outcome)).toBe(0);
    expect(new Set(statuses(outcome.report))).toEqual(new Set(['pass']));
  });

  test('survives printing, and names the line of an exception', async () => {
    const source = pythonClient(`print("loading", flush=True)
backend = Backend()
@backend.op
def matvec(t, p):
    print("from Python", flush=True)
    os.write(1, b"from C\\n")
    if p.rows == 2: t.x[0] = 0
    t.y = t.w @ t.x + (p.rows == 4)`);
    const { report, stderr } = await runForReport(['run', '--backend', source, ...casesWithRows(1, 2, 3, 4)]);
    expect(statuses(report)).toEqual(['pass', 'error', 'pass', 'fail']);
    expect(report.results[1]).toMatchObject({
      backend: 'client',
      reason: expect.stringMatching(/read-only.*client.py:10/),
    });
    for (const line of ['loading', 'from Python', 'from C']) expect(stderr).toContain(`] ${line}`);
  });

  test('gives each type its own array, and the precision of each case', async () => {
    const source =
      pythonClient(`backend = Backend(accepts={"from_type": ["f32", "f16", "bf16"], "to_type": ["f16", "bf16"]})
@backend.op
def cast(t, p):
    t.y = from_bf16(t.x) if p.from_type == "bf16" else t.x
@backend.op(accepts={"w_type": ["q8_0"]})
def embedding(t, p):
    blocks = t.w[t.ids].reshape(p.tokens, -1, 34)
    t.y = (blocks[..., :2].copy().view("<f2").astype("f4") * blocks[..., 2:].view("i1")).reshape(p.tokens, -1)
@backend.op(precision=lambda p: {"operands": "bf16"} if p.rows == 3 else {})
def matvec(t, p):
    t.y = from_bf16(to_bf16(t.w)) @ t.x
@backend.op(accepts={"to_type": ["fp8_e4m3", "fp8_e5m2", "q8_0"], "scale_type": ["ue8m0"], "strided": [True]})
def quantize(t, p):
    if p.to_type == "q8_0": t.y = t.x
    top = from_fp8(to_fp8([np.inf], p.to_type), p.to_type)
    t.y_scale = np.abs(t.x).max(axis=1, keepdims=True) / top
    t.y = t.x / from_ue8m0(t.y_scale)`);
    const casts = ['from_type=f32,to_type=bf16', 'from_type=bf16,to_type=f16', 'from_type=f16,to_type=bf16'];
    const ids = [...casts.map((types) => `cast:${types}`), 'embedding:w_type=q8_0', 'matvec:rows=3', 'matvec:rows=4'];
    const coded = ['fp8_e4m3', 'fp8_e5m2', 'q8_0'].map(
      (type) => `quantize:to_type=${type},scale_type=ue8m0,strided=true,input=codes`,
    );
    const { results } = (await runCases(source, ...ids, ...coded)).report;
    const [quantized, others] = [true, false].map((wanted) =>
      results.filter(({ name }) => (name === 'quantize') === wanted),
    );
    expect(statuses({ results: others })).toEqual(['pass', 'pass', 'pass', 'pass', 'pass', 'fail']);
    expect(quantized.map(({ reason }) => reason)).toEqual([
      undefined,
      undefined,
      expect.stringMatching(/y is q8_0: assign its bytes/),
    ]);
  });

  test.each([
    ['True', 'pass'],
    ['False', 'fail'],
  ])('with gpu=%s, a sine that is off by 2⁻¹² is a %s', async (gpu, status) => {
    const source = pythonClient(`backend = Backend(gpu=${gpu})
@backend.op
def rope(t, p):
    angles = np.outer(t.positions, t.inv_freq)[:, None]
    sin, cos = np.sin(angles) + 2**-12, np.cos(angles)
    a, b = np.split(t.x, 2, -1)
    t.y = np.concatenate([a * cos - b * sin, a * sin + b * cos], -1)`);
    expect(statuses((await runCases(source, 'rope:tokens=2')).report)).toEqual([status]);
  });
});

test('a client runs an op that is given as a class, of which its process has only an outline', async () => {
  class MyMatvec extends FormulaSpec {
    name = 'my_matvec';
    params = {
      rows: param.size('rows', { default: 3, drawUpTo: 8 }),
      cols: param.size('columns', { default: 5, drawUpTo: 8 }),
    };
    inputs = { w: ['rows', 'cols'], x: ['cols'] };

    compute({ w, x }) {
      return { y: w.mul(x).sum(-1) };
    }
  }
  const backends = [nodeClient('', { name: 'mine', ops: ['my_matvec'] })];
  const report = await run({ specs: [MyMatvec], backends, cases: ['my_matvec:rows=3,cols=5'] });
  expect(statuses(report)).toEqual(['pass']);
});
