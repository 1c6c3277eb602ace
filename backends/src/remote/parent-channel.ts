import { Socket } from 'node:net';
import type { Channel } from './channel.ts';

/** The wire has a descriptor of its own, so that nothing that a kernel prints can break it. */
export const WIRE_FD = 3;

/** The child's end of the wire. */
export function parentChannel(): Channel {
  const wire = new Socket({ fd: WIRE_FD, readable: true, writable: true });
  wire.on('error', () => {});
  return {
    // Node reports a rejected promise that nobody awaits before the next immediate. Sending only then makes such a
    // promise fail the case that left it behind, and not the next.
    send: (bytes) => new Promise((resolve) => setImmediate(() => wire.write(bytes, () => resolve()))),
    listen(listener) {
      wire.on('data', (bytes) => listener.data(bytes)).on('close', () => listener.closed('the parent is gone'));
    },
    async close() {
      wire.destroy();
    },
  };
}
