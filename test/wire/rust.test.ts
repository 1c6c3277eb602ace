/** The crate in clients/rust, with the kernels of ./rust, the example, and what `opdiff init rust` writes. */
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { encodeFrame, type Frame, FrameReader } from '@opdiff/backends/remote/frame';
import { completeParams, operandsOf } from '@opdiff/harness/case';
import { byteLength, elementCount } from '@opdiff/harness/dtype';
import { erased, type OpSpec } from '@opdiff/harness/op-spec';
import type { Params } from '@opdiff/harness/params';
import { OP_GROUPS } from '@opdiff/ops/index';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { linkedProject } from '../api/support.ts';
import { ROOT, type RunOptions, runCli, runForReport, runProgram, tempFolder } from '../support/cli.ts';
import { printed } from '../support/modules.ts';
import { hasCargo } from '../support/toolchains.ts';
import { execSource } from './support.ts';

const FULL = process.env.OPDIFF_FULL === '1';
const CRATE = join(ROOT, 'clients/rust');
const SPECS = Object.values(OP_GROUPS).flat().map(erased);

/** Every build shares its target folder, so the crate is compiled once. A shell must get its name right. */
const project = mkdtempSync(join(tmpdir(), "opdiff-test-rust's "));
const ENV = {
  CARGO_TARGET_DIR: join(project, 'target'),
  CARGO_NET_OFFLINE: 'true',
  CARGO_INCREMENTAL: '0',
  CARGO_PROFILE_DEV_DEBUG: '0',
  CARGO_PROFILE_TEST_OPT_LEVEL: '0',
  CARGO_TERM_COLOR: 'never',
  RUSTFLAGS: '-Dwarnings',
  RUST_BACKTRACE: '0',
  OPDIFF_BIN: undefined,
  OPDIFF_FLAGS: undefined,
};
const FIXTURE = join(project, 'target/debug/fixture');
afterAll(() => rmSync(project, { recursive: true, force: true }));

const cargo = (args: string[], { cwd = project, env }: RunOptions = {}) =>
  runProgram('cargo', args, { cwd, env: { ...ENV, ...env } });

async function succeed(args: string[], options?: RunOptions): Promise<string> {
  const outcome = await cargo(args, options);
  expect(outcome.status, printed(outcome)).toBe(0);
  return outcome.stdout;
}

function writeFixture(): void {
  cpSync(join(import.meta.dirname, 'rust'), project, { recursive: true });
  cpSync(join(ROOT, 'examples/formula/add-norm-project.ts'), join(project, 'add-norm-project.ts'));
  const manifest = `package = { name = "fixture", version = "0.0.0", edition = "2021" }
    bin = [{ name = "fixture", path = "main.rs" }]
    dependencies.opdiff.path = ${JSON.stringify(CRATE)}
    [workspace]`;
  writeFileSync(join(project, 'Cargo.toml'), manifest);
  const kernels = SPECS.map(({ name }) => `.kernel(opdiff::ops::${name}::kernel(|_, p| panic!("{p:?}")))`);
  writeFileSync(join(project, 'every_op.rs'), `Backend::new("every_op")${kernels.join('\n')}`);
}

/** The replies of one of the fixture's backends, with no opdiff to judge and shrink. */
function exchange(backend: string, requests: Frame[]): Frame[] {
  const input = Buffer.concat(requests.flatMap(encodeFrame));
  const replies: Frame[] = [];
  const { stdout } = spawnSync(FIXTURE, [backend], { input, env: { RUST_BACKTRACE: '0' } });
  new FrameReader((frame) => replies.push(frame)).push(stdout);
  return replies;
}

/** A request to run a case on zeros. */
function callOf(spec: OpSpec, given: Params = {}): Frame {
  const params = completeParams(spec, given);
  const operands = operandsOf(spec, params);
  const tensors = operands.map(({ name, dtype, shape }, index) => [
    name,
    { dtype, shape, payload: params.in_place && name === 'y' ? 0 : index },
  ]);
  const outputs = operands.filter(({ access }) => access !== 'read').map(({ name }) => name);
  return {
    header: { type: 'run', op: spec.name, params, tensors: Object.fromEntries(tensors), outputs },
    payloads: operands.map(({ dtype, shape }) => new Uint8Array(byteLength(dtype, elementCount(shape)))),
  };
}

/** Each case must end with its status, and a reason that matches. */
async function expectResults(backend: string, rows: [string, string, RegExp?][]) {
  const cases = rows.flatMap(([id]) => ['--case', id]);
  const outcome = await runForReport(['run', '--backend', execSource(FIXTURE, backend), ...cases], { env: ENV });
  const got = outcome.report.results.map(({ status, reason }) => (reason ? `${status} ${reason}` : status));
  expect(got).toEqual(rows.map(([, status, why = /.*/]) => expect.stringMatching(`^${status}.*${why.source}`)));
  return outcome;
}

describe.skipIf(!hasCargo())('the Rust crate', () => {
  beforeAll(async () => {
    writeFixture();
    await succeed(['build']);
  });

  test('passes its own tests', async () => {
    expect(await succeed(['test', '--package', 'opdiff'])).toMatch(/compile fail \.\.\. ok/);
  });

  test.runIf(FULL)('is formatted, documented and clean under clippy, as is the example', async () => {
    for (const cwd of [CRATE, join(ROOT, 'examples/rust')]) {
      await succeed(['fmt', '--check'], { cwd });
      await succeed(['clippy', '--all-targets'], { cwd });
    }
    await succeed(['doc'], { cwd: CRATE, env: { RUSTDOCFLAGS: '-Dwarnings' } });
  });

  test("decodes each op's operands and params", () => {
    const errors = exchange(
      'every_op',
      SPECS.map((spec) => callOf(spec)),
    ).map(({ header }) => header.error);
    expect(errors).toEqual(SPECS.map(() => expect.stringMatching(/^Params \{ .*offsets: true \}/)));
    expect(errors).toContainEqual(expect.stringMatching(/pairing: Half, .*theta: 10000.0, .*act_type: F32/));
  });

  test("has PyTorch's value for each code of FP8 and ue8m0", async () => {
    const outside = JSON.parse(readFileSync(join(ROOT, 'test/outside-values.json'), 'utf8'));
    const rows = (await runProgram(FIXTURE, ['byte_floats'])).stdout.trim().split('\n');
    for (const [column, dtype] of ['fp8_e4m3', 'fp8_e5m2', 'ue8m0'].entries()) {
      const ours = Uint32Array.from(rows, (row) => JSON.parse(row)[column]);
      const theirs = Uint8Array.from(Buffer.from(outside.find((entry) => entry.dtype === dtype).values, 'hex'));
      expect([...new Float32Array(ours.buffer)]).toEqual([...new Float32Array(theirs.buffer)]);
    }
  });

  test('serves each type, convention and declaration', async () => {
    const casts = ['from_type=f32,to_type=f16', 'from_type=f16,to_type=bf16', 'from_type=bf16,to_type=f32'];
    const scaled = ['fp8_e5m2_channel', 'mxfp4_safetensors', 'nvfp4_modelopt', 'int4_g32'];
    const passing = [
      ...casts.map((types) => `cast:count=999,${types}`),
      ...scaled.map((type) => `embedding:cols=96,w_type=${type}`),
      'quantize:scale_type=f32',
      'quantize:scale_type=ue8m0,strided=true',
      'add_rms_norm:in_place=false',
      'add_rms_norm:in_place=true',
      'argmax:rows=2,cols=16',
      'matmul:rows=3',
    ];
    await expectResults('right', [
      ...passing.map((id): [string, string] => [id, 'pass']),
      ['matmul:tokens=1,rows=1,cols=2', 'fail'],
      ['argmax:rows=1,cols=9', 'skip', /takes only cols=8, 16, 24/],
      ['argmax:rows=1,cols=16', 'skip', /its rows follows from other params/],
      ['argmax:rows=3,cols=24', 'skip', /too "wide"/],
      ['softmax', 'skip', /no such unit/],
      ['top_k', 'skip', /never/],
    ]);
  });

  test('names each stray store and panic, and goes on', async () => {
    const { stderr } = await expectResults('wrong', [
      ['matvec:cols=2,rows=2', 'fail', /wrote past the end of y: element 2, of 2/],
      ['matvec:cols=2,rows=3', 'fail', /wrote before the start of y, at element -1/],
      ['matvec:cols=2,rows=3,offsets=false', 'error', /wrote before the start of y, as far as element -1/],
      ['matvec:cols=2,rows=4', 'fail', /changed the input x\[1\]/],
      ['matvec:cols=2,rows=5,strided=true', 'fail', /wrote into the padding after row 0 of w/],
      ['matvec:cols=2,rows=6', 'error', /wrote past the end of y, as far as element 10005, of 6/],
      ['matvec:cols=2,rows=7', 'error', /the len is 7 but the index is 7 \(at wrong.rs:\d+\)/],
      ['matvec:cols=2,rows=10', 'error', /the client/],
      ['matvec:cols=2,rows=11', 'pass'],
      ['rms_norm:rows=1,cols=1,strided=true', 'fail', /wrote into the padding after row 0 of y/],
    ]);
    for (const line of ['a backend prints', 'a kernel prints']) expect(stderr).toContain(line);
  });

  test("says where a kernel's thread panicked, or where it misused an operand", () => {
    const [matvec, norm] = ['matvec', 'rms_norm'].map((op) => SPECS.find(({ name }) => name === op));
    const requests = [callOf(matvec, { rows: 8 }), callOf(matvec, { rows: 9 }), callOf(norm, { in_place: true })];
    expect(exchange('wrong', requests).map(({ header }) => header.error)).toEqual([
      expect.stringMatching(/^in a "worker" \(at wrong.rs:\d+\)/),
      expect.stringMatching(/^x is f32, not i32.* \(at wrong.rs:\d+\)/),
      expect.stringMatching(/^under in_place, x lies in y.* \(at wrong.rs:\d+\)/),
    ]);
  });

  test("checks a device's memory only where the kernels give it back", async () => {
    const checked = await expectResults('whole_buffers', [
      ['cast:count=1', 'pass'],
      ['cast:count=2', 'fail', /wrote past the end of y/],
      ['cast:count=3', 'fail', /changed the input x\[0\]/],
      ['cast:count=4', 'error', /download all of x for x.read_back/],
    ]);
    const unchecked = await expectResults('device', [['cast:count=4', 'pass']]);
    expect([checked, unchecked].map(({ stdout }) => /guard bands/.test(stdout))).toEqual([false, true]);
  });

  test('keeps and packs a weight until it is replaced or dropped, and repeats on its own clock', () => {
    const floats = (...values: number[]) => new Uint8Array(Float32Array.from(values).buffer);
    const conventions = { w_type: 'f32', act_type: 'f32', strided: false, has_bias: false, w_transposed: false };
    const request = (weights: number | undefined, more = {}) => {
      const w = { dtype: 'f32', shape: [3, 1], ...(weights === undefined ? { kept: 7 } : { keep: 7, payload: 2 }) };
      const tensors = { w, x: { dtype: 'f32', shape: [1], payload: 0 }, y: { dtype: 'f32', shape: [3], payload: 1 } };
      const params = { rows: 3, cols: 1, offsets: false, ...conventions };
      const payloads = [floats(0), floats(0, 0, 0), ...(weights === undefined ? [] : [floats(weights, 0, 0)])];
      return { header: { type: 'run', op: 'matvec', params, tensors, outputs: ['y'], ...more }, payloads };
    };
    const requests = [request(5), request(undefined, { repeat: 10 }), request(6), request(undefined, { drop: [7] })];
    const replies = exchange('counting', requests);
    const outputs = replies.flatMap(({ payloads }) => payloads.map((y) => Uint8Array.from(y)));
    expect(outputs).toEqual([floats(5, 1, 1), floats(5, 1, 11), floats(6, 2, 12)]);
    expect(replies.map(({ header }) => header.device_ms)).toEqual([undefined, 1.5, undefined, undefined]);
    expect(replies[3].header.error).toMatch(/cannot place w/);
  });

  test('makes cargo tests that fail with the finding, or if nothing ran, and whose repeat command works', async () => {
    const { stdout, stderr } = await cargo(['test', '--', '--test-threads=4']);
    const verdicts = Object.fromEntries(
      [...stdout.matchAll(/^test tests::(\S+) \.\.\. (\w+)/gm)].map((line) => line.slice(1)),
    );
    expect(verdicts, stdout + stderr).toEqual({
      own_op: 'ok',
      partly_absent: 'ok',
      overrun: 'FAILED',
      absent: 'FAILED',
    });
    expect(stdout).toMatch(/panicked at .*wrote past the end of y/s);
    expect(stdout).toMatch(/no such device.*NOTHING RAN/s);
    expect(stderr).toMatch(/partly_absent: SKIP .*no such unit/);
    const repeated = await runProgram('sh', ['-c', /^ +repeat +(.*)/m.exec(stdout)[1]], { cwd: tempFolder() });
    expect([repeated.status, repeated.stdout]).toEqual([1, expect.stringContaining('wrote past the end of y')]);
  });

  test.for(['no-such-program', 'true'])('fails a cargo test whose opdiff is %s', async (program) => {
    const { status, stdout } = await cargo(['test', 'own_op'], { env: { OPDIFF_BIN: program } });
    expect([status, stdout]).toEqual([101, expect.stringContaining('npm install --save-dev TARBALL')]);
  });

  test('passes with the example', async () => {
    const cwd = join(ROOT, 'examples/rust');
    await succeed(['build'], { cwd });
    const ids = ['rms_norm:in_place=true,strided=true', 'silu_mul:act_type=bf16', 'matvec', 'matvec:w_type=q8_0'];
    const source = execSource(join(project, 'target/debug/rust-kernels'));
    const { status, report } = await runForReport(['run', '--backend', source, ...ids.flatMap((id) => ['--case', id])]);
    expect([status, report.summary.pass]).toEqual([0, ids.length]);
    if (FULL) await succeed(['test', '--release'], { cwd });
  });

  test('`init rust` writes a crate that passes, even where opdiff is not installed', async () => {
    const cwd = tempFolder();
    expect((await runCli(['init', 'rust'], { cwd })).stdout).toContain('Before you commit it');
    const env = FULL ? { CARGO_PROFILE_TEST_OPT_LEVEL: undefined } : { OPDIFF_FLAGS: '--case matvec:rows=3' };
    expect(await succeed(['test', '--test', 'kernels'], { cwd, env })).toContain('test matvec ... ok');
  });
});

test('`init rust` names the installed crate by a relative path, and leaves a crate that is there alone', async () => {
  const cwd = join(linkedProject(), 'kernels');
  mkdirSync(cwd);
  await runCli(['init', 'rust'], { cwd });
  expect(readFileSync(join(cwd, 'Cargo.toml'), 'utf8')).toContain('path = "../node_modules/opdiff/clients/rust"');
  const taken = tempFolder({ 'Cargo.toml': 'mine' });
  const { status, stderr } = await runCli(['init', 'rust'], { cwd: taken });
  expect([status, stderr]).toEqual([2, expect.stringContaining('[dev-dependencies]')]);
  expect([readdirSync(taken), readFileSync(join(taken, 'Cargo.toml'), 'utf8')]).toEqual([['Cargo.toml'], 'mine']);
});
