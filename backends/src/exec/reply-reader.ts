import { type Frame, FrameReader, MAX_PAYLOAD_BYTES, quoted, WireError } from '../remote/frame.ts';

const STRAY = 'where a frame should start';
const ADVICE = 'Its stdout is for frames alone: print to stderr';

/** Reads the one frame that answers a request. */
export class ReplyReader {
  private readonly frames: Frame[] = [];
  private readonly reader: FrameReader;
  private received = 0;

  constructor(maxPayloadBytes: number) {
    this.reader = new FrameReader((frame) => this.frames.push(frame), Math.min(maxPayloadBytes, MAX_PAYLOAD_BYTES));
  }

  static unasked(bytes: Uint8Array): WireError {
    return new WireError(`${quoted(bytes)} when nothing was asked. ${ADVICE}`);
  }

  /** Nothing before the first byte. */
  get progress(): string | undefined {
    return this.received === 0
      ? undefined
      : `in the middle of a frame, which is truncated after ${this.received} bytes`;
  }

  /** Gives the reply once it is whole. Throws a `WireError`, also for bytes that follow it. */
  push(bytes: Uint8Array): Frame | undefined {
    this.received += bytes.length;
    try {
      this.reader.push(bytes);
    } catch (error) {
      throw error instanceof WireError && error.message.endsWith(STRAY)
        ? new WireError(`${error.message}. ${ADVICE}`)
        : error;
    }
    const [reply, second] = this.frames;
    if (second !== undefined || (reply !== undefined && !this.reader.isBetweenFrames)) {
      throw new WireError('more than one frame for one request');
    }
    return reply;
  }
}
