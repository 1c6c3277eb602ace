// Which bytes of a call's operands go to the client, and which it has already.

import type { Call, View } from '@opdiff/harness/device';
import { spanOf } from '@opdiff/harness/view';
import type { HostBuffer } from '../host/buffer.ts';
import type { Copy, KeptCopies, Region } from './kept.ts';

export interface Operand {
  readonly name: string;
  readonly view: View;
  readonly isOutput: boolean;
  /** The same object for operands that share their memory, as under `in_place`. */
  readonly region: Region;
}

/** What decides whether the client is asked to keep a payload. */
export interface Keeping {
  /** Nothing for a client that keeps none. */
  readonly copies: KeptCopies | undefined;
  readonly packs: boolean;
  readonly timed: boolean;
}

/** Where a tensor's bytes are, in the words of the wire. */
interface Source {
  readonly payload?: number;
  readonly keep?: number;
  readonly kept?: number;
}

/** With `guards`, a payload is the operand's whole buffer, which is all that a case checks for damage. */
export function operandsOfCall(call: Call, bufferOf: (view: View) => HostBuffer, guards: boolean): Operand[] {
  const regions: Region[] = [];
  return Object.entries(call.operands).map(([name, view]) => {
    const buffer = bufferOf(view);
    const [start, end] = guards ? [0, buffer.bytes.length] : [view.offset, view.offset + spanOf(view)];
    const shared = regions.find((each) => each.buffer === buffer && each.start === start && each.end === end);
    const region = shared ?? { buffer, start, end };
    regions.push(region);
    return { name, view, isOutput: call.writes.includes(name), region };
  });
}

export function bytesOfRegion({ buffer, start, end }: Region): Uint8Array {
  return buffer.bytes.subarray(start, end);
}

/** Only the operands of a case have bands. A model's fill their buffers, up to a whole word. */
function hasBands({ view, region }: Operand): boolean {
  return region.buffer.bytes.length - spanOf(view) >= 4;
}

/** The payloads of one request. */
export class Payloads {
  readonly list: Uint8Array[] = [];
  private readonly sources = new Map<Region, Source>();
  private readonly sent = new Map<Copy, number>();

  constructor(operands: readonly Operand[], keeping: Keeping) {
    for (const region of new Set(operands.map((operand) => operand.region))) {
      const sharing = operands.filter((operand) => operand.region === region);
      this.sources.set(region, this.add(region, sharing, keeping));
    }
  }

  sourceOf({ region }: Operand): Source | undefined {
    return this.sources.get(region);
  }

  /** Only a run that succeeds shows that the client holds what it was sent. */
  confirm(): void {
    for (const [copy, version] of this.sent) copy.version = version;
  }

  private add(region: Region, sharing: readonly Operand[], { copies, packs, timed }: Keeping): Source {
    const { buffer } = region;
    // A client compares only the inputs that it is sent, so those of a case that is judged are sent each time.
    const mayStay = !buffer.isOutput && (timed || !sharing.some(hasBands));
    const isPacked = packs && sharing.some(({ name }) => name === 'w');
    const copy = mayStay || timed || isPacked ? copies?.of(region) : undefined;
    if (mayStay && copy?.version === buffer.version) return { kept: copy.id };
    if (copy !== undefined) {
      copy.version = undefined;
      this.sent.set(copy, buffer.version);
    }
    return { payload: this.list.push(bytesOfRegion(region)) - 1, keep: copy?.id };
  }
}
