import { spawn } from 'node:child_process';
import { stripVTControlCharacters } from 'node:util';
import type { WebSocket } from 'ws';
import type { Channel, ChannelListener } from '../remote/channel.ts';
import { PageServer } from './page-server.ts';
import type { KeeperOrder } from './protocol.ts';

export interface PageOptions extends Omit<KeeperOrder, 'url'> {
  /** The path of the built keeper. */
  readonly keeper: string;
  /** ES modules by file name. The page runs the first. */
  readonly scripts: Readonly<Record<string, string>>;
  /** What the page finds, as JSON, after the # of its address. */
  readonly request: unknown;
  /** Gets what the page prints. */
  onOutput?(text: string): void;
}

/** Playwright's message is a long log. What Chromium itself last said is the most telling part of it. */
function complaintIn(log: string): string {
  const lines = stripVTControlCharacters(log).trim().split('\n');
  const own = lines.findLast((line) => line.includes('][err] '));
  return own?.split('][err] ')[1] ?? lines[0];
}

/** A channel to a page in a Chromium of its own, which ends when the channel is closed or this process is gone. */
export async function openPage({
  keeper,
  executable,
  flags,
  scripts,
  request,
  onOutput,
}: PageOptions): Promise<Channel> {
  const server = await PageServer.start(scripts);
  const url = `${server.url}#${encodeURIComponent(JSON.stringify(request))}`;
  // Detached, so that Ctrl-C does not cut its clean-up short.
  const child = spawn(process.execPath, [keeper], {
    stdio: ['pipe', 'ignore', 'pipe'],
    detached: true,
    windowsHide: true,
  });
  let log = '';
  child.stderr.setEncoding('utf8').on('data', (text: string) => {
    log += text;
  });
  // A keeper that has gone is reported below.
  child.stdin.on('error', () => {}).write(`${JSON.stringify({ executable, flags, url } satisfies KeeperOrder)}\n`);
  const gone = new Promise<undefined>((resolve) => {
    child.once('close', () => resolve(undefined)).once('error', () => resolve(undefined));
  });
  const connected = Promise.race([server.socket, gone]);

  const relay = (socket: WebSocket, listener: ChannelListener): Promise<string> =>
    new Promise((resolve) => {
      socket.on('message', (data: Buffer, isBinary) => (isBinary ? listener.data(data) : onOutput?.(data.toString())));
      socket.on('error', () => socket.terminate()).on('close', () => resolve('the page crashed or was closed'));
    });

  return {
    async send(bytes): Promise<void> {
      const socket = await connected;
      if (socket !== undefined) await new Promise((resolve) => socket.send(bytes, resolve));
    },
    async listen(listener): Promise<void> {
      const socket = await connected;
      const ended = `${executable} ended${log === '' ? '' : `: ${complaintIn(log)}`}`;
      listener.closed(socket === undefined ? ended : await relay(socket, listener));
    },
    async close(): Promise<void> {
      server.close();
      child.stdin.end();
      await gone;
      (await connected)?.terminate();
    },
  };
}
