import type { Channel } from './channel.ts';

/** Sockets limit the size of one message. */
const CHUNK_BYTES = 8 * 2 ** 20;
/** Below this, a copy is cheaper than a send of its own. */
const SMALL_BYTES = 32 * 2 ** 10;

function joined(pieces: readonly Uint8Array[]): Uint8Array {
  const whole = new Uint8Array(pieces.reduce((total, piece) => total + piece.length, 0));
  let offset = 0;
  for (const piece of pieces) {
    whole.set(piece, offset);
    offset += piece.length;
  }
  return whole;
}

/** Gathers small pieces into one send, and cuts large ones into several. */
export class Outbox {
  private readonly channel: Channel;
  private readonly small: Uint8Array[] = [];
  private lastSend = Promise.resolve();

  constructor(channel: Channel) {
    this.channel = channel;
  }

  /** The piece leaves at the next `flush`, or else when the caller's turn ends. */
  add(piece: Uint8Array): void {
    if (piece.length > SMALL_BYTES) {
      this.flush();
      this.send(piece);
    } else if (this.small.push(piece) === 1) {
      queueMicrotask(() => this.flush());
    }
  }

  /** Settles once every piece so far may be changed again. */
  flush(): Promise<void> {
    if (this.small.length > 0) this.send(joined(this.small.splice(0)));
    return this.lastSend;
  }

  private send(bytes: Uint8Array): void {
    for (let start = 0; start < bytes.length; start += CHUNK_BYTES) {
      this.lastSend = this.channel.send(bytes.subarray(start, start + CHUNK_BYTES));
    }
  }
}
