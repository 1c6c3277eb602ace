import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { BackendAbsent, BackendBroken, DeviceLost, UsageError } from '@opdiff/harness/errors';
import { describe, expect, test, vi } from 'vitest';
import { isRunning, runForReport, startCli, tempFolder } from '../support/cli.ts';
import { casesWithRows } from '../support/modules.ts';
import { nodeClient, startClient } from './support.ts';

const PATIENTLY = { timeout: 120_000, interval: 50 };

async function runTwoRows(device) {
  const view = (...shape) => ({ buffer: device.allocate('f32', 64), dtype: 'f32', shape, offset: 0 });
  const params = { rows: 2, cols: 3, w_type: 'f32', act_type: 'f32', strided: false };
  const call = { op: 'matvec', params, operands: { w: view(2, 3), x: view(3), y: view(2) }, writes: ['y'] };
  await device.run(await device.prepare({ calls: [call] }));
}

describe('the message names the cause, and ends with stderr, when a client', () => {
  test.each([
    ['exits', 'process.exit(7)', /exited with status 7/],
    ['is killed', `process.kill(process.pid, 'SIGKILL')`, /SIGKILL|status 137/],
    ['prints to stdout', `console.log('hi')`, /"hi\\n.*where a frame should start.*print to stderr/],
    ['prints after its reply', `send(Buffer.concat([frame({}, y), Buffer.from('hi')]))`, /"hi".*print to stderr/],
    ['replies twice', 'send(Buffer.concat([frame({}, y), frame({}, y)]))', /more than one frame/],
    ['dies within a frame', 'send(frame({}, y).subarray(0, 11)); process.exit(0)', /truncated after 11 bytes/],
    ['sends a header that is no JSON', `send('OPD\\x01\\x01\\0\\0\\0{')`, /malformed frame/],
    ['speaks another version', `send('OPD\\x02\\x02\\0\\0\\0{}')`, /version 2/],
    ['announces a huge header', `send('OPD\\x01zzzz')`, /oversized/],
    ['announces a huge payload', 'send(frame({ payloads: [1e9] }))', /oversized/],
    ['sends f64', 'send(frame({}, Float64Array.from(y)))', /16 bytes for y, which is f32 \[2\] and has 8/],
    ['sends too little', 'send(frame({}, y.slice(1)))', /4 bytes for y/],
    ['sends its inputs back too', 'send(frame({}, w, x, y))', /3 payloads, where the outputs \(y\) need one each/],
    ['says that it changed an output', `send(frame({ changed: ['y'] }, y, y))`, /must list inputs/],
    ['gives an error that is no text', 'send(frame({ error: 5 }))', /"error" that is not a string/],
  ])('%s', async (_, misdeed, cause) => {
    const error = await runTwoRows(await startClient(nodeClient(`${misdeed}; stall()`))).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(DeviceLost);
    expect(error.message).toMatch(cause);
    expect(error.message).toContain('last words');
  });
});

test('after an error reply the same client goes on', async () => {
  const device = await startClient(
    nodeClient(`send(frame({ error: 'attempt ' + (globalThis.n = (globalThis.n ?? 0) + 1) })); continue`),
  );
  await expect(runTwoRows(device)).rejects.toThrow('attempt 1');
  await expect(runTwoRows(device)).rejects.toThrow('attempt 2');
});

test.each([
  ['exec:no-such-program', BackendBroken, /did not start.*status 127.*no-such-program/s],
  ['exec:exec sleep 300 >&-', BackendBroken, /closed its stdout/],
  ['exec:echo loading; sleep 300', UsageError, /"loading\\n" where a frame should start/],
  ['exec: ', UsageError, /needs a command/],
  [{ error: 'no CUDA here' }, BackendAbsent, /^no CUDA here$/],
  [{ error: 'TypeError: oops', name: 'TypeError' }, BackendBroken, /oops/],
  [{ name: 'mine' }, UsageError, /has no ops/],
  [{ ops: ['matvek'] }, UsageError, /matvek.*matvec/s],
  [{ ops: { matvec: true } }, UsageError, /ops.matvec .* must be an object/],
  [{ ops: { matvec: [] } }, UsageError, /ops.matvec .* one or more kernels/],
  [{ ops: { matvec: [{ name: 'a' }, { name: 'a' }] } }, UsageError, /each needs a name of its own/],
  [{ ops: { matvec: { packs: true } } }, UsageError, /add "keeps": true/],
  [{ ops: ['matvec'], acepts: {} }, UsageError, /acepts.*accepts/s],
  [{ ops: ['matvec'], gpu: 'yes' }, UsageError, /gpu .* must be true or false/],
  [{ ops: { matvec: { accepts: { w_type: ['q9'] } } } }, UsageError, /q9/],
  [{ ops: ['matvec'], precision: { operands: 'f8' } }, UsageError, /f8/],
])('a bad start is explained: %j', async (given, kind, message) => {
  const error = await startClient(typeof given === 'string' ? given : nodeClient('', given)).catch((thrown) => thrown);
  expect(error.constructor).toBe(kind);
  expect(error.message).toMatch(message);
});

test('a malformed answer to supports is explained', async () => {
  const device = await startClient(nodeClient('', { ops: ['matvec'], supports: true }));
  await expect(device.support('matvec', undefined, [{ rows: 1 }])).rejects.toThrow(/"answers" does not list 1/);
});

test.each([
  ['dies', 'process.exit(7)', /status 7.*last words/s],
  ['stalls within a frame', 'send(frame({}, y).subarray(0, 11)); stall()', /hung.*last words/s],
])('a client that %s costs one case, and is started again', async (_, misdeed, reason) => {
  const args = ['run', '--backend', nodeClient(misdeed), ...casesWithRows(1, 2, 3), '--timeout', '2000'];
  const { status, report } = await runForReport(args);
  expect(report.results.map((result) => result.status)).toEqual(['pass', 'error', 'pass']);
  expect(report.results[1].reason).toMatch(reason);
  expect(status).toBe(1);
});

test('a stalled client and its child end when the CLI is killed', async () => {
  const misdeed = `const { pid } = require('node:child_process').spawn('sleep', ['300']);
    fs.writeFileSync('draft', JSON.stringify([process.pid, pid])); fs.renameSync('draft', 'pids.json'); stall()`;
  const cwd = tempFolder();
  const { child } = startCli(['run', '--backend', nodeClient(misdeed), ...casesWithRows(2), '--timeout', '300000'], {
    cwd,
  });
  await vi.waitUntil(() => existsSync(join(cwd, 'pids.json')), PATIENTLY);
  const pids = JSON.parse(readFileSync(join(cwd, 'pids.json'), 'utf8'));
  expect(pids.map(isRunning)).toEqual([true, true]);
  child.kill('SIGKILL');
  await vi.waitFor(() => expect(pids.filter(isRunning)).toEqual([]), PATIENTLY);
});
