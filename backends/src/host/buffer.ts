import type { View } from '@opdiff/harness/device';
import { typedView } from '@opdiff/harness/tensor';
import { spanOf } from '@opdiff/harness/view';
import { PackCache } from '../calls.ts';
import type { HostArray } from './kernel.ts';

/** A device buffer in host memory, with what kernels have packed from it. */
export class HostBuffer {
  readonly packs = new PackCache();
  private readonly bytes: Uint8Array;

  constructor(length: number) {
    this.bytes = new Uint8Array(length);
  }

  write(offset: number, bytes: Uint8Array): void {
    this.range(offset, bytes.length).set(bytes);
    this.packs.clear();
  }

  read(offset: number, length: number): Uint8Array {
    return this.range(offset, length).slice();
  }

  arrayOf(view: View): HostArray {
    return typedView(view.dtype, this.range(view.offset, spanOf(view))) as HostArray;
  }

  private range(offset: number, length: number): Uint8Array {
    if (offset < 0 || offset + length > this.bytes.length) {
      throw new RangeError(`bytes ${offset} to ${offset + length} lie outside a buffer of ${this.bytes.length}`);
    }
    return this.bytes.subarray(offset, offset + length);
  }
}
