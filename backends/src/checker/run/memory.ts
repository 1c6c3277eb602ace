/** One variable in a buffer or in workgroup memory. Offsets are in bytes, and a negative one is out of bounds. */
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
  /** By the last store. */
  private hasChanged = false;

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
    const value = this.floats[at >> 2];
    return Number.isNaN(value) ? HELPERS.f32OfBits(this.words[at >> 2]) : value;
  }

  loadF16(at: number, site: number): number {
    if (at < 0) return this.progress.readOutside(site, 'f16');
    this.shadow?.read(at, site);
    return HELPERS.f16OfBits(this.halves[at >> 1]);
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
    this.store(this.halves, at, at >> 1, site, HELPERS.bitsOfF16(value));
  }

  storeWord(at: number, site: number, value: number): void {
    this.store(this.words, at, at >> 2, site, value | 0);
  }

  /** Follows a store to one component of a vector, for each of its components. */
  storedBeside(at: number, site: number): void {
    if (at >= 0 && this.hasChanged) this.shadow?.meetWrites(at, site, 'component');
  }

  /** The first half of an operation that nothing can come between. */
  peekAtomic(at: number, site: number): number {
    return at < 0 ? this.progress.readOutside(site, 'i32') : this.words[at >> 2];
  }

  private pokeAtomic(at: number, site: number, value: number): void {
    if (at < 0) this.progress.writeOutside(site);
    else this.words[at >> 2] = value;
  }

  loadAtomic(at: number, site: number): number {
    if (at >= 0) this.shadow?.loadAtomic(at, site);
    return this.peekAtomic(at, site);
  }

  /** Atomics are no data race, but a store wipes out the updates that a GPU happens to make before it. */
  storeAtomic(at: number, site: number, value: number): void {
    if (at >= 0) this.shadow?.storeAtomic(at, site, this.words[at >> 2] === (value | 0));
    this.pokeAtomic(at, site, value);
  }

  /** One that changes nothing, such as `atomicOr(p, 0)`, is a way to load. */
  updateAtomic(at: number, site: number, value: number): void {
    if (at >= 0 && this.words[at >> 2] !== (value | 0)) this.shadow?.meetWrites(at, site, 'late store');
    this.pokeAtomic(at, site, value);
  }

  private store(view: Int32Array | Uint16Array, at: number, index: number, site: number, bits: number): void {
    if (at < 0) {
      this.progress.writeOutside(site);
      return;
    }
    this.hasChanged = view[index] !== bits;
    this.shadow?.write(at, site, !this.hasChanged);
    view[index] = bits;
  }
}
