/** The inner loops of the reference, which run as WebAssembly. Their source is in harness/simd. */
import { BINARY } from '../../simd/dist/binary.ts';
import { once } from '../helpers.ts';

/** Each address counts bytes. */
interface Loops {
  readonly memory: WebAssembly.Memory;
  addDotTotals(lines: number, rows: number, vectors: number, width: number, kinds: number, totals: number): void;
  prepare(terms: number, count: number, binBits: number, detail: number, roundoff: number, flushBelow: number): void;
  totalSums(out: number): void;
  totalMeans(columns: number, pairs: number, height: number, keys: number, out: number, mayFlush: boolean): void;
}

const PAGE_BYTES = 2 ** 16;
const compiled = once(() => new WebAssembly.Module(BINARY));

/** The loops with a memory of their own, which lasts from one call to the next. */
export class Workspace {
  readonly loops = new WebAssembly.Instance(compiled()).exports as object as Loops;
  /** The same memory, as of the last `reserve`. */
  words = new Uint32Array(0);
  private numbers = new Float64Array(0);

  /** The memory, grown to hold at least this many numbers. */
  reserve(count: number): Float64Array {
    if (count > this.numbers.length) {
      const { memory } = this.loops;
      const missing = 8 * count - memory.buffer.byteLength;
      if (missing > 0) memory.grow(Math.ceil(missing / PAGE_BYTES));
      this.numbers = new Float64Array(memory.buffer);
      this.words = new Uint32Array(memory.buffer);
    }
    return this.numbers;
  }
}
