import type { View } from '@opdiff/harness/device';
import { typedView } from '@opdiff/harness/tensor';
import { spanOf } from '@opdiff/harness/view';
import type { HostArray } from './kernel.ts';

/** A device buffer in host memory, with what kernels have packed from it. */
export class HostBuffer {
  private readonly bytes: Uint8Array;
  private readonly packs = new Map<object, Map<string, unknown>>();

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

  /** What `pack` gives for this kernel and view. It gets a copy, so it may repack in place. */
  async packed(kernel: object, view: View, pack: (weights: HostArray) => unknown): Promise<unknown> {
    const packs = this.packs.get(kernel) ?? new Map<string, unknown>();
    this.packs.set(kernel, packs);
    const key = JSON.stringify([view.dtype, view.offset, view.shape, view.rowStride]);
    if (!packs.has(key)) packs.set(key, await pack(this.arrayOf(view).slice()));
    return packs.get(key);
  }

  private range(offset: number, length: number): Uint8Array {
    if (offset < 0 || offset + length > this.bytes.length) {
      throw new RangeError(`bytes ${offset} to ${offset + length} lie outside a buffer of ${this.bytes.length}`);
    }
    return this.bytes.subarray(offset, offset + length);
  }
}
