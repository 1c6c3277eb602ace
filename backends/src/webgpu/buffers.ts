import type { View } from '@opdiff/harness/device';
import { roundUp } from '@opdiff/harness/dtype';
import { spanOf } from '@opdiff/harness/view';
import type { DeviceBuffer } from '../kernel-device.ts';
import type { CommandStream } from './commands.ts';
import type { GpuOperand } from './widener.ts';

/** Staging buffers up to this size are kept for the next read. A row of logits fits. */
const KEPT_STAGING_BYTES = 4 * 2 ** 20;
const MIN_STAGING_BYTES = 2 ** 14;

export interface GpuBuffer extends DeviceBuffer {
  operandOf(view: View): GpuOperand;
}

/** Makes a device's buffers, and reads them back. */
export class GpuBuffers {
  private readonly device: GPUDevice;
  private readonly commands: CommandStream;
  private readonly idleStaging: GPUBuffer[] = [];
  private live = 0;

  constructor(device: GPUDevice, commands: CommandStream) {
    this.device = device;
    this.commands = commands;
  }

  allocate(size: number): GpuBuffer {
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
    const buffer = this.device.createBuffer({ size, usage });
    this.live++;
    return {
      operandOf: (view) => ({ buffer, offset: view.offset, size: roundUp(spanOf(view), 4) }),
      write: (offset, bytes) => this.commands.write(buffer, offset, bytes),
      read: (offset, length) => this.download(buffer, offset, length),
      destroy: () => this.destroy(buffer),
    };
  }

  async download(source: GPUBuffer, offset: number, length: number): Promise<Uint8Array> {
    const staging = this.takeStaging(length);
    try {
      this.commands.encoder().copyBufferToBuffer(source, offset, staging, 0, length);
      await this.commands.map(staging, length);
      const bytes = new Uint8Array(staging.getMappedRange(0, length)).slice();
      staging.unmap();
      return bytes;
    } finally {
      if (staging.size <= KEPT_STAGING_BYTES && this.live > 0) this.idleStaging.push(staging);
      else staging.destroy();
    }
  }

  private destroy(buffer: GPUBuffer): void {
    this.commands.submit();
    buffer.destroy();
    if (--this.live === 0) for (const staging of this.idleStaging.splice(0)) staging.destroy();
  }

  private takeStaging(length: number): GPUBuffer {
    const rounded = Math.max(MIN_STAGING_BYTES, 2 ** Math.ceil(Math.log2(length)));
    const size = rounded > KEPT_STAGING_BYTES ? length : rounded;
    const idle = this.idleStaging.findIndex((staging) => staging.size === size);
    if (idle >= 0) return this.idleStaging.splice(idle, 1)[0];
    return this.device.createBuffer({ size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
  }
}
