/** One variable in a buffer or in workgroup memory. Offsets are in bytes, and a negative one is out of bounds. */
import { f16ToNumber, numberToF16 } from '@opdiff/harness/half';
import { HELPERS, type Kind } from './numbers.ts';
import type { Progress } from './progress.ts';
import type { Shadow } from './shadow.ts';

export class Memory {
  readonly bytes: number;
  private readonly floats: Float32Array;
  private readonly words: Int32Array;
  private readonly halves: Uint16Array;
  private readonly progress: Progress;
  /** WebGPU lets nothing write a buffer while it is bound read-only, so such a variable needs none. */
  private readonly shadow: Shadow | undefined;

  constructor({ buffer, byteOffset, byteLength }: Uint8Array, progress: Progress, shadow?: Shadow) {
    this.bytes = byteLength;
    this.floats = new Float32Array(buffer, byteOffset, byteLength >>> 2);
    this.words = new Int32Array(buffer, byteOffset, byteLength >>> 2);
    this.halves = new Uint16Array(buffer, byteOffset, byteLength >>> 1);
    this.progress = progress;
    this.shadow = shadow;
  }

  clear(): void {
    this.halves.fill(0);
  }

  loadF32(at: number, site: number): number {
    if (at < 0) return this.progress.readOutside(site, 'f32');
    this.shadow?.read(at, site);
    return this.floats[at >> 2];
  }

  loadF16(at: number, site: number): number {
    if (at < 0) return this.progress.readOutside(site, 'f16');
    this.shadow?.read(at, site);
    return f16ToNumber(this.halves[at >> 1]);
  }

  loadWord(at: number, site: number, kind: Kind): number {
    if (at < 0) return this.progress.readOutside(site, kind);
    this.shadow?.read(at, site);
    return this.words[at >> 2];
  }

  storeF32(at: number, site: number, value: number): void {
    this.storeWord(at, site, HELPERS.bitsOfF32(value));
  }

  storeF16(at: number, site: number, value: number): void {
    this.store(this.halves, at, at >> 1, site, numberToF16(value));
  }

  storeWord(at: number, site: number, value: number): void {
    this.store(this.words, at, at >> 2, site, value | 0);
  }

  /** Atomics race with nothing: no other kind of access can reach their words. */
  loadAtomic(at: number, site: number): number {
    return at < 0 ? this.progress.readOutside(site, 'i32') : this.words[at >> 2];
  }

  storeAtomic(at: number, site: number, value: number): void {
    if (at < 0) this.progress.writeOutside(site);
    else this.words[at >> 2] = value;
  }

  private store(view: Int32Array | Uint16Array, at: number, index: number, site: number, bits: number): void {
    if (at < 0) {
      this.progress.writeOutside(site);
      return;
    }
    this.shadow?.write(at, site, view[index] === bits);
    view[index] = bits;
  }
}
