import { Socket } from 'node:net';
import type { Channel } from './channel.ts';

/**
 * The wire has descriptors of its own, so that nothing that a kernel prints can break it. It has one for each way: a
 * write to a process that has died closes its socket, along with the answers that are still unread there.
 */
export const COMMANDS_FD = 3;
export const ANSWERS_FD = 4;

/** The child's end of the wire. */
export function parentChannel(): Channel {
  const commands = new Socket({ fd: COMMANDS_FD, readable: true, writable: false }).on('error', () => {});
  const answers = new Socket({ fd: ANSWERS_FD, readable: false, writable: true }).on('error', () => {});
  return {
    // Node reports a rejected promise that nobody awaits before the next immediate. Sending only then makes such a
    // promise fail the case that left it behind, and not the next.
    send: (bytes) => new Promise((resolve) => setImmediate(() => answers.write(bytes, () => resolve()))),
    listen(listener) {
      commands.on('data', (bytes) => listener.data(bytes)).on('close', () => listener.closed('the parent is gone'));
    },
    async close() {
      commands.destroy();
      answers.destroy();
    },
  };
}
