import type { Device } from '@opdiff/harness/device';
import type { Value } from '@opdiff/harness/program/graph';
import { allocateFor, type Place, writeTensor } from '@opdiff/harness/program/lower';
import type { Tensor } from '@opdiff/harness/tensor';

export type Layout = Pick<Value, 'storage' | 'dtype' | 'shape'>;

/** Device buffers that are released together, by the name of the storage that each holds. */
export class Buffers {
  readonly places = new Map<string, Place>();
  private readonly device: Device;

  constructor(device: Device) {
    this.device = device;
  }

  /** Zeros. */
  allocate(value: Layout): Place {
    const place = allocateFor(this.device, value);
    this.places.set(value.storage, place);
    return place;
  }

  upload(value: Layout, tensor: Tensor): void {
    writeTensor(this.device, this.allocate(value), value.dtype, tensor);
  }

  /** Programs that use them keep them alive until they are discarded. */
  release(): void {
    for (const { buffer } of this.places.values()) this.device.release(buffer);
    this.places.clear();
  }
}
