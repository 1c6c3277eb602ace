import type { BufferId, View } from '@opdiff/harness/device';
import { roundUp } from '@opdiff/harness/dtype';
import { spanOf } from '@opdiff/harness/view';
import { PackCache } from '../calls.ts';
import { existing } from '../command-queue.ts';
import type { CommandStream } from './commands.ts';
import type { GpuOperand } from './widener.ts';

/** Staging buffers up to this size are kept for the next read. A row of logits fits. */
const KEPT_STAGING_BYTES = 4 * 2 ** 20;
const MIN_STAGING_BYTES = 2 ** 14;

interface Entry {
  readonly buffer: GPUBuffer;
  /** The caller until it releases the buffer, and each prepared program that uses it. */
  holders: number;
  released: boolean;
  readonly packs: PackCache;
}

/** A device's buffers. Each is destroyed when its last holder lets go. */
export class GpuBuffers {
  private readonly device: GPUDevice;
  private readonly commands: CommandStream;
  private readonly entries = new Map<BufferId, Entry>();
  private idleStaging: GPUBuffer[] = [];

  constructor(device: GPUDevice, commands: CommandStream) {
    this.device = device;
    this.commands = commands;
  }

  allocate(id: BufferId, size: number): void {
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
    const buffer = this.device.createBuffer({ size, usage });
    this.entries.set(id, { buffer, holders: 1, released: false, packs: new PackCache() });
  }

  operand(view: View): GpuOperand {
    return { buffer: this.entry(view.buffer).buffer, offset: view.offset, size: roundUp(spanOf(view), 4) };
  }

  write(id: BufferId, offset: number, bytes: Uint8Array): void {
    const entry = this.entry(id);
    entry.packs.clear();
    this.commands.write(entry.buffer, offset, bytes);
  }

  read(id: BufferId, offset: number, length: number): Promise<Uint8Array> {
    return this.download(this.entry(id).buffer, offset, length);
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
      if (staging.size <= KEPT_STAGING_BYTES && this.entries.size > 0) this.idleStaging.push(staging);
      else staging.destroy();
    }
  }

  packsOf(id: BufferId): PackCache {
    return this.entry(id).packs;
  }

  hold(id: BufferId): void {
    this.entry(id).holders++;
  }

  release(id: BufferId): void {
    const entry = this.entry(id);
    if (entry.released) throw new Error(`buffer ${id} is released twice`);
    entry.released = true;
    this.letGo(id);
  }

  letGo(id: BufferId): void {
    const entry = this.entry(id);
    if (--entry.holders > 0) return;
    this.commands.submit();
    entry.buffer.destroy();
    this.entries.delete(id);
    if (this.entries.size === 0) this.destroyAll();
  }

  destroyAll(): void {
    for (const { buffer } of this.entries.values()) buffer.destroy();
    for (const staging of this.idleStaging) staging.destroy();
    this.entries.clear();
    this.idleStaging = [];
  }

  private takeStaging(length: number): GPUBuffer {
    const rounded = Math.max(MIN_STAGING_BYTES, 2 ** Math.ceil(Math.log2(length)));
    const size = rounded > KEPT_STAGING_BYTES ? length : rounded;
    const idle = this.idleStaging.findIndex((staging) => staging.size === size);
    if (idle >= 0) return this.idleStaging.splice(idle, 1)[0];
    return this.device.createBuffer({ size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
  }

  private entry(id: BufferId): Entry {
    return existing(this.entries, id, 'buffer');
  }
}
