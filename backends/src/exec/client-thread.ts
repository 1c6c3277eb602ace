// The entry of the thread behind a `BlockingClient`.

import { workerData } from 'node:worker_threads';
import { BackendAbsent, messageOf } from '@opdiff/harness/errors';
import { type Frame, MAX_PAYLOAD_BYTES } from '../remote/frame.ts';
import type { Question, ThreadAnswer, ThreadData } from './blocking-client.ts';
import { Client } from './client.ts';
import { askHello } from './hello.ts';
import { commandOf } from './source.ts';

/** A program that goes on after its run must not keep a client's memory. The next question starts another. */
const IDLE_MS = 60_000;

const { source, pythonPath, port, flag }: ThreadData = workerData;
let running: { readonly client: Client; readonly hello: Promise<Frame['header']> } | undefined;
let idle: NodeJS.Timeout | undefined;

async function reply({ header, payloads }: Question): Promise<Frame> {
  if (running === undefined) {
    const client = new Client(commandOf(source), { pythonPath });
    running = { client, hello: askHello(client, 'backend', source) };
  }
  const { client, hello } = running;
  const greeting = { header: await hello, payloads: [] };
  if (header.type === 'hello') return greeting;
  return client.request({ header, payloads, limit: MAX_PAYLOAD_BYTES, parse: (frame) => frame });
}

function rest(): void {
  running?.client.close(true);
  running = undefined;
}

port.on('close', rest);
port.on('message', async (question: Question) => {
  clearTimeout(idle);
  const failed = (error: unknown): ThreadAnswer => ({
    error: messageOf(error),
    isAbsent: error instanceof BackendAbsent,
  });
  port.postMessage(await reply(question).catch(failed));
  Atomics.store(flag, 0, 1);
  Atomics.notify(flag, 0);
  idle = setTimeout(rest, IDLE_MS);
});
