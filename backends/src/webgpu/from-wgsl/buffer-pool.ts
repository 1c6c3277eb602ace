import { roundUp } from '@opdiff/harness/dtype';
import type { GpuOperand } from '../widener.ts';

/** The buffers that `wgsl()` adds to a call. Each call is a submission of its own, so the next can use them again. */
export class BufferPool {
  private readonly device: GPUDevice;
  private readonly buffers: GPUBuffer[] = [];
  private taken = 0;

  constructor(device: GPUDevice) {
    this.device = device;
  }

  beginCall(): void {
    this.taken = 0;
  }

  /** A binding of `bytes`, with `spare` bytes behind it. It may hold anything. */
  take(bytes: number, spare = 0): GpuOperand {
    const size = roundUp(bytes, 4);
    const index = this.taken++;
    if ((this.buffers[index]?.size ?? -1) < size + spare) {
      const { STORAGE, UNIFORM, COPY_SRC, COPY_DST } = GPUBufferUsage;
      this.buffers[index]?.destroy();
      this.buffers[index] = this.device.createBuffer({
        size: size + spare,
        usage: STORAGE | UNIFORM | COPY_SRC | COPY_DST,
      });
    }
    return { buffer: this.buffers[index], offset: 0, size };
  }

  /** A binding with this data, and zeros up to `minBytes`. */
  upload({ buffer, byteOffset, byteLength }: ArrayBufferView, minBytes = 0): GpuOperand {
    const binding = this.take(Math.max(byteLength, minBytes));
    const bytes = new Uint8Array(binding.size);
    bytes.set(new Uint8Array(buffer, byteOffset, byteLength));
    this.device.queue.writeBuffer(binding.buffer, 0, bytes);
    return binding;
  }
}
