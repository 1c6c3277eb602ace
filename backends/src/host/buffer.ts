import type { View } from '@opdiff/harness/device';
import { typedView } from '@opdiff/harness/tensor';
import { spanOf } from '@opdiff/harness/view';
import type { DeviceBuffer } from '../kernel-device.ts';

/** f16 and bf16 are held as their bits, and quant types as packed blocks. */
export type HostArray = Float32Array | Int32Array | Uint16Array | Uint8Array;

/** Memory in this process. It also tells whoever keeps a copy elsewhere when that copy is out of date. */
export class HostBuffer implements DeviceBuffer {
  readonly bytes: Uint8Array;
  /** Counts the calls of `write`. */
  version = 0;
  /** Some program has it as an output, so it changes without a `write`. */
  isOutput = false;
  onDestroy: (() => void) | undefined;

  constructor(size: number) {
    this.bytes = new Uint8Array(size);
  }

  write(offset: number, bytes: Uint8Array): void {
    this.bytes.set(bytes, offset);
    this.version++;
  }

  read(offset: number, length: number): Uint8Array {
    return this.bytes.slice(offset, offset + length);
  }

  arrayOf(view: View): HostArray {
    return typedView(view.dtype, this.bytes.subarray(view.offset, view.offset + spanOf(view))) as HostArray;
  }

  destroy(): void {
    this.onDestroy?.();
  }
}
