import type { Channel } from '../remote/channel.ts';
import { SOCKET_NAME } from './protocol.ts';

/** Any value as text: a page has no `inspect`. */
export function textOf(value: unknown): string {
  if (typeof value !== 'object' || value instanceof Error) return String(value);
  try {
    return JSON.stringify(value);
  } catch {
    return String(value);
  }
}

/** What a page prints would be lost, so it goes out as text messages. The channel's own are binary. */
function forwardOutput(socket: WebSocket): void {
  const print = (...values: unknown[]): void => socket.send(`${values.map(textOf).join(' ')}\n`);
  Object.assign(console, { log: print, info: print, warn: print, error: print, debug: print });
  addEventListener('error', ({ message }) => print(message));
  addEventListener('unhandledrejection', ({ reason }) => print('Unhandled rejection:', reason));
}

/** In a page: the channel to the process that opened it. Listen before the current task ends. */
export async function connectToHost(): Promise<Channel> {
  const socket = new WebSocket(new URL(SOCKET_NAME, location.href.replace(/^http/, 'ws')));
  socket.binaryType = 'arraybuffer';
  await new Promise((resolve) => socket.addEventListener('open', resolve));
  forwardOutput(socket);
  return {
    send: async (bytes) => socket.send(bytes as Uint8Array<ArrayBuffer>),
    listen({ data, closed }): void {
      socket.addEventListener('message', (event) => data(new Uint8Array(event.data)));
      socket.addEventListener('close', () => closed('the host is gone'));
    },
    close: async () => socket.close(),
  };
}
