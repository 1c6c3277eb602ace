import { join } from 'node:path';
import { createExecDevice } from '@opdiff/backends/exec/device';
import { createHostDevice } from '@opdiff/backends/host/device';
import { shellCommand } from '@opdiff/harness/shell';
import { ALL_OPS } from '@opdiff/ops/index';
import { onTestFinished } from 'vitest';
import { ROOT, tempFolder } from '../support/cli.ts';

export function execSource(...words: string[]): string {
  return `exec:${shellCommand(words)}`;
}

/** A matvec client written from docs/wire.md alone. On a case of two rows it runs `misdeed` first. */
export function nodeClient(misdeed = '', hello: object = { name: 'mine', ops: ['matvec'] }): string {
  const source = `
    const fs = require('node:fs');
    const stall = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
    const send = (bytes) => fs.writeSync(1, bytes);
    function read(length) {
      const bytes = Buffer.alloc(length);
      for (let done = 0; done < length; ) done += fs.readSync(0, bytes, done, length - done) || process.exit(0);
      return bytes;
    }
    function frame(header, ...payloads) {
      const json = Buffer.from(JSON.stringify({ payloads: payloads.map((each) => each.byteLength), ...header }));
      const prefix = Buffer.from('OPD\\x01....');
      prefix.writeUInt32LE(json.length, 4);
      return Buffer.concat([prefix, json, ...payloads.map((each) => Buffer.from(each.buffer))]);
    }
    for (;;) {
      const { type, params, tensors, payloads = [] } = JSON.parse(read(read(8).readUInt32LE(4)));
      if (type !== 'run') { send(frame(${JSON.stringify(hello)})); continue; }
      const arrays = payloads.map((length) => new Float32Array(read(length).buffer));
      const [w, x, y] = ['w', 'x', 'y'].map((name) => arrays[tensors[name].payload]);
      y.forEach((_, row) => { y[row] = x.reduce((sum, value, col) => sum + value * w[row * x.length + col], 0); });
      if (params.rows === 2) { console.error('last words'); ${misdeed} }
      send(frame({}, y));
    }`;
  return execSource(process.execPath, join(tempFolder({ 'client.cjs': source }), 'client.cjs'));
}

/** A client with guard bands and kept tensors. `options` is the source of what `serve` of native-client.cjs takes. */
export function nativeClient(hello: object, options = 'kernel: matvec'): string {
  const source = `
    const { matvec, serve } = require(${JSON.stringify(join(ROOT, 'test/wire/native-client.cjs'))});
    serve({ hello: ${JSON.stringify({ name: 'native', ops: ['matvec'], guards: true, keeps: true, ...hello })}, ${options} });`;
  return execSource(process.execPath, join(tempFolder({ 'client.cjs': source }), 'client.cjs'));
}

/** A device of the client in this process, which ends with the test. */
export async function startClient(source: string) {
  const device = await createExecDevice(source, { specs: Promise.resolve(ALL_OPS), deviceOf: createHostDevice });
  onTestFinished(() => device.close());
  return device;
}
