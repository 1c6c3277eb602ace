import { isRecord, isTooDeep, TOO_DEEP } from '@opdiff/harness/file-text';
import type { Fields } from '@opdiff/harness/validate';

/**
 * A frame is the letters `OPD`, a byte with the version, the header's length (u32, little-endian), the header
 * (a JSON object in UTF-8), and then the payloads, whose lengths the header lists under `payloads`.
 */
export interface Frame {
  readonly header: Fields;
  readonly payloads: readonly Uint8Array[];
}

export const WIRE_VERSION = 1;
export const MAX_HEADER_BYTES = 64 * 2 ** 20;
/** For all of a frame's payloads together. It is the longest typed array of Node 20. */
export const MAX_PAYLOAD_BYTES = 2 ** 32;

const MAGIC = new TextEncoder().encode('OPD');
const PREFIX_BYTES = 8;
const MAX_BYTES_QUOTED = 60;

/** The other side sent something that is no frame. Nothing after it can be trusted. */
export class WireError extends Error {
  override readonly name = 'WireError';
}

/** The pieces to send, in order. Payloads are not copied. */
export function encodeFrame({ header, payloads }: Frame): Uint8Array[] {
  const lengths = payloads.length === 0 ? undefined : payloads.map((payload) => payload.length);
  const json = new TextEncoder().encode(JSON.stringify({ ...header, payloads: lengths }));
  const prefix = new Uint8Array(PREFIX_BYTES);
  prefix.set([...MAGIC, WIRE_VERSION]);
  new DataView(prefix.buffer).setUint32(4, json.length, true);
  return [prefix, json, ...payloads];
}

export function quoted(bytes: Uint8Array): string {
  return JSON.stringify(new TextDecoder().decode(bytes.subarray(0, MAX_BYTES_QUOTED)));
}

function headerLength(prefix: Uint8Array): number {
  const version = prefix[MAGIC.length];
  if (version !== WIRE_VERSION) {
    throw new WireError(`a frame of version ${version}, where this opdiff speaks version ${WIRE_VERSION}`);
  }
  const length = new DataView(prefix.buffer).getUint32(4, true);
  if (length > MAX_HEADER_BYTES) {
    throw new WireError(`an oversized frame: its header has ${length} bytes, and the limit is ${MAX_HEADER_BYTES}`);
  }
  return length;
}

function parseHeader(json: Uint8Array): Fields {
  let header: unknown;
  try {
    header = JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(json));
  } catch {
    throw new WireError(`a malformed frame: its header is not JSON: ${quoted(json)}`);
  }
  if (isTooDeep(header)) throw new WireError(`a malformed frame: its header ${TOO_DEEP}`);
  if (!isRecord(header)) throw new WireError(`a malformed frame: its header is not a JSON object: ${quoted(json)}`);
  return header;
}

function payloadLengths(listed: unknown, limit: number): number[] {
  if (!Array.isArray(listed) || !listed.every((length) => Number.isSafeInteger(length) && length >= 0)) {
    throw new WireError('a malformed frame: "payloads" must list byte counts');
  }
  const total = listed.reduce((sum, length) => sum + length, 0);
  if (total > limit) {
    throw new WireError(`an oversized frame: its payloads have ${total} bytes, and the limit is ${limit}`);
  }
  return listed;
}

/** Finds the frames in a stream. Each payload gets an array of its own, aligned for any type. */
export class FrameReader {
  private readonly onFrame: (frame: Frame) => void;
  private readonly maxPayloadBytes: number;
  private readonly prefix = new Uint8Array(PREFIX_BYTES);
  private readonly targets = this.nextTargets();
  private target = this.targets.next().value;
  private filled = 0;

  constructor(onFrame: (frame: Frame) => void, maxPayloadBytes = MAX_PAYLOAD_BYTES) {
    this.onFrame = onFrame;
    this.maxPayloadBytes = maxPayloadBytes;
  }

  get isBetweenFrames(): boolean {
    return this.target === this.prefix && this.filled === 0;
  }

  /** Throws a `WireError`, after which the reader is of no more use. */
  push(bytes: Uint8Array): void {
    let rest = bytes;
    while (rest.length > 0) {
      if (this.target === this.prefix) this.checkMagic(rest);
      const taken = rest.subarray(0, this.target.length - this.filled);
      this.target.set(taken, this.filled);
      this.filled += taken.length;
      rest = rest.subarray(taken.length);
      while (this.filled === this.target.length) {
        this.filled = 0;
        this.target = this.targets.next().value;
      }
    }
  }

  /** Looks at each byte as it comes, so that stray text shorter than a prefix is an error and not a hang. */
  private checkMagic(next: Uint8Array): void {
    const expected = MAGIC.subarray(this.filled, this.filled + next.length);
    if (expected.some((byte, index) => byte !== next[index])) {
      throw new WireError(`${quoted(next)} where a frame should start`);
    }
  }

  /** Yields each array that the stream fills, and resumes when it is full. */
  private *nextTargets(): Generator<Uint8Array, never> {
    for (;;) {
      yield this.prefix;
      const json = new Uint8Array(headerLength(this.prefix));
      yield json;
      const { payloads: listed = [], ...header } = parseHeader(json);
      const payloads = payloadLengths(listed, this.maxPayloadBytes).map((length) => new Uint8Array(length));
      yield* payloads;
      this.onFrame({ header, payloads });
    }
  }
}
