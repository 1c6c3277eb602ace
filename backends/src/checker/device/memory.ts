import { cached } from '@opdiff/harness/helpers';
import { after } from './hooks.ts';

/** The contents of a device's buffers. Dawn's buffers only validate, and lend their mapped ranges. */
export class Memory {
  private readonly contents = new WeakMap<GPUBuffer, Uint8Array>();

  constructor(device: GPUDevice) {
    after(device, 'createBuffer', (buffer, { mappedAtCreation = false }) => this.follow(buffer, mappedAtCreation));
  }

  /** A view of the buffer's bytes, to its end by default. */
  range(buffer: GPUBuffer, offset = 0, size = buffer.size - offset): Uint8Array {
    const bytes = cached(this.contents, buffer, () => new Uint8Array(buffer.size));
    return new Uint8Array(bytes.buffer, offset, size);
  }

  /** As `queue.writeBuffer`, whose `start` and `count` are in elements of a typed array, and otherwise in bytes. */
  write(buffer: GPUBuffer, offset: number, data: ArrayBufferLike | ArrayBufferView, start = 0, count?: number): void {
    const unit: number = Reflect.get(data, 'BYTES_PER_ELEMENT') ?? 1;
    const all = ArrayBuffer.isView(data)
      ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength)
      : new Uint8Array(data);
    this.range(buffer, offset).set(
      all.subarray(start * unit, count === undefined ? undefined : (start + count) * unit),
    );
  }

  private follow(buffer: GPUBuffer, mappedAtCreation: boolean): void {
    let isWritable = mappedAtCreation;
    const lent: { offset: number; bytes: Uint8Array }[] = [];
    after(buffer, 'mapAsync', (_, mode) => {
      isWritable = mode === GPUMapMode.WRITE;
    });
    after(buffer, 'getMappedRange', (range, offset = 0) => {
      const bytes = new Uint8Array(range);
      bytes.set(this.range(buffer, offset, bytes.length));
      if (isWritable) lent.push({ offset, bytes });
    });
    // Unmapping detaches the ranges, so they are read before it.
    const unmap = buffer.unmap.bind(buffer);
    buffer.unmap = () => {
      for (const { offset, bytes } of lent.splice(0)) this.range(buffer, offset).set(bytes);
      return unmap();
    };
    after(buffer, 'destroy', () => {
      lent.length = 0;
      this.contents.delete(buffer);
    });
  }
}
