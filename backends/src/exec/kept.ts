import { cached } from '@opdiff/harness/helpers';
import type { HostBuffer } from '../host/buffer.ts';

/** The bytes of a buffer that make one payload. */
export interface Region {
  readonly buffer: HostBuffer;
  readonly start: number;
  readonly end: number;
}

/** A piece of the client's memory that outlasts a run. */
export interface Copy {
  readonly id: number;
  /** The version of the buffer that it is known to hold. */
  version?: number;
}

/** What one client keeps. A client that starts again gets a new device, and so a new one of these. */
export class KeptCopies {
  private readonly byBuffer = new WeakMap<HostBuffer, Map<string, Copy>>();
  private readonly dropped: number[] = [];
  private lastId = 0;

  of({ buffer, start, end }: Region): Copy {
    const copies = cached(this.byBuffer, buffer, () => new Map());
    buffer.onDestroy ??= () => {
      for (const { id } of copies.values()) this.dropped.push(id);
    };
    return cached(copies, `${start}-${end}`, () => ({ id: ++this.lastId }));
  }

  /** The ids of the buffers that were freed since the last call, if there are any. */
  takeDropped(): number[] | undefined {
    return this.dropped.length === 0 ? undefined : this.dropped.splice(0);
  }
}
