import type { View } from '@opdiff/harness/device';
import { type DType, isNarrow } from '@opdiff/harness/dtype';
import { stridesOf } from '@opdiff/harness/view';
import { PackCache } from '../calls.ts';
import { Storage } from './storage.ts';
import { deleteSurface } from './surface.ts';
import type { TextureView } from './view.ts';

/** A fragment writes a whole texel, so each f16 or bf16 element has its own. Quant blocks are packed. */
export function bytesPerTexel(dtype: DType): number {
  return isNarrow(dtype) ? 2 : 4;
}

/** A device buffer. It lives for as long as the caller or a prepared program holds it. */
export class TextureBuffer {
  readonly packs = new PackCache();
  private readonly gl: WebGL2RenderingContext;
  private readonly storage: Storage;
  private readonly unit: number;
  private readonly bytes: number;
  private holders = 1;

  constructor(gl: WebGL2RenderingContext, dtype: DType, bytes: number) {
    this.gl = gl;
    this.bytes = bytes;
    this.unit = bytesPerTexel(dtype);
    this.storage = new Storage(gl, bytes / this.unit);
  }

  view(view: View): TextureView {
    const { dtype, shape, offset } = view;
    return { surface: this.storage, dtype, shape, strides: stridesOf(view), offset: offset / this.unit };
  }

  write(offset: number, bytes: Uint8Array): void {
    this.checkRange(offset, bytes.length);
    this.packs.clear();
    const { buffer, byteOffset, length } = bytes.byteOffset % 4 === 0 ? bytes : new Uint8Array(bytes);
    const words =
      this.unit === 4
        ? new Uint32Array(buffer, byteOffset, length / 4)
        : new Uint32Array(new Uint16Array(buffer, byteOffset, length / 2));
    this.storage.write(offset / this.unit, words);
  }

  read(offset: number, length: number): Uint8Array {
    this.checkRange(offset, length);
    const words = this.storage.read(offset / this.unit, length / this.unit);
    return new Uint8Array(this.unit === 4 ? words.buffer : new Uint16Array(words).buffer);
  }

  hold(): void {
    this.holders++;
  }

  release(): void {
    if (--this.holders === 0) deleteSurface(this.gl, this.storage);
  }

  private checkRange(offset: number, length: number): void {
    if (offset >= 0 && offset + length <= this.bytes) return;
    throw new RangeError(`bytes ${offset} to ${offset + length} lie outside a buffer of ${this.bytes}`);
  }
}
