import { Ledger } from './ledger.ts';
import type { DeviceMeter } from './meter.ts';

/** The device of an engine that computes on the host. Only what goes through it can be counted. */
export class HostMemory {
  /** Zeros, for the engine to view and compute in. */
  allocate(bytes: number): ArrayBuffer {
    return new ArrayBuffer(bytes);
  }

  /** Marks the end of a buffer's life. The garbage collector frees it. */
  release(_buffer: ArrayBuffer): void {}

  write(buffer: ArrayBuffer, offset: number, data: ArrayBufferView): void {
    new Uint8Array(buffer).set(new Uint8Array(data.buffer, data.byteOffset, data.byteLength), offset);
  }

  /** A copy that belongs to the caller. */
  read(buffer: ArrayBuffer, offset = 0, length = buffer.byteLength - offset): ArrayBuffer {
    return buffer.slice(offset, offset + length);
  }

  /** Runs a batch of work at once. */
  submit<Result>(work: () => Result): Result {
    return work();
  }
}

export function meterHostMemory(memory: HostMemory): DeviceMeter {
  const ledger = new Ledger();
  ledger.watch(memory, {
    allocate: (buffer: ArrayBuffer) => ledger.allocate(buffer, buffer.byteLength),
    release: (_: undefined, buffer: ArrayBuffer) => ledger.free(buffer),
    write: (_: undefined, _buffer: ArrayBuffer, _at: number, data: ArrayBufferView) => ledger.upload(data.byteLength),
    read: (copy: ArrayBuffer) => ledger.readback(copy.byteLength),
    submit: () => ledger.add('submissions'),
  });
  return ledger;
}
