import { join } from 'node:path';
import { shellCommand } from '@opdiff/harness/shell';
import { tempFolder } from '../support/cli.ts';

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
