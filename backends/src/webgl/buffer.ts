import type { View } from '@opdiff/harness/device';
import { type DType, isNarrow } from '@opdiff/harness/dtype';
import { stridesOf } from '@opdiff/harness/view';
import type { DeviceBuffer } from '../kernel-device.ts';
import { throwErrors } from './context.ts';
import { Storage } from './storage.ts';
import { deleteSurface } from './surface.ts';
import type { TextureView } from './view.ts';

/** A fragment writes a whole texel, so each f16 or bf16 element has its own. Quant blocks are packed. */
export function bytesPerTexel(dtype: DType): number {
  return isNarrow(dtype) ? 2 : 4;
}

export class TextureBuffer implements DeviceBuffer {
  private readonly gl: WebGL2RenderingContext;
  private readonly storage: Storage;
  private readonly unit: number;

  constructor(gl: WebGL2RenderingContext, dtype: DType, bytes: number) {
    this.gl = gl;
    this.unit = bytesPerTexel(dtype);
    this.storage = new Storage(gl, bytes / this.unit);
  }

  view(view: View): TextureView {
    const { dtype, shape, offset } = view;
    return { surface: this.storage, dtype, shape, strides: stridesOf(view), offset: offset / this.unit };
  }

  write(offset: number, bytes: Uint8Array): void {
    const { buffer, byteOffset, length } = bytes.byteOffset % 4 === 0 ? bytes : new Uint8Array(bytes);
    const words =
      this.unit === 4
        ? new Uint32Array(buffer, byteOffset, length / 4)
        : new Uint32Array(new Uint16Array(buffer, byteOffset, length / 2));
    this.storage.write(offset / this.unit, words);
  }

  read(offset: number, length: number): Uint8Array {
    const words = this.storage.read(offset / this.unit, length / this.unit);
    // Asking for errors waits for the device, so it is done only where we wait anyway.
    throwErrors(this.gl);
    return new Uint8Array(this.unit === 4 ? words.buffer : new Uint16Array(words).buffer);
  }

  destroy(): void {
    deleteSurface(this.gl, this.storage);
  }
}
