import type { View } from '@opdiff/harness/device';
import { BLOCKS, type DType, isQuant } from '@opdiff/harness/dtype';
import { stridesOf } from '@opdiff/harness/view';
import type { DeviceBuffer } from '../kernel-device.ts';
import { throwErrors } from './context.ts';
import { Storage } from './storage.ts';
import { deleteSurface } from './surface.ts';
import type { TextureView } from './view.ts';

/** A fragment writes a whole texel, so each element of a narrow float has its own. Quant blocks are packed. */
export function bytesPerTexel(dtype: DType): number {
  return isQuant(dtype) ? 4 : BLOCKS[dtype].bytes;
}

const TEXEL_ARRAYS: Readonly<Record<number, Uint8ArrayConstructor | Uint16ArrayConstructor | Uint32ArrayConstructor>> =
  {
    1: Uint8Array,
    2: Uint16Array,
    4: Uint32Array,
  };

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
    const texels = new TEXEL_ARRAYS[this.unit](buffer as ArrayBuffer, byteOffset, length / this.unit);
    this.storage.write(offset / this.unit, texels instanceof Uint32Array ? texels : new Uint32Array(texels));
  }

  read(offset: number, length: number): Uint8Array {
    const words = this.storage.read(offset / this.unit, length / this.unit);
    // Asking for errors waits for the device, so it is done only where we wait anyway.
    throwErrors(this.gl);
    return new Uint8Array(this.unit === 4 ? words.buffer : new TEXEL_ARRAYS[this.unit](words).buffer);
  }

  destroy(): void {
    deleteSurface(this.gl, this.storage);
  }
}
