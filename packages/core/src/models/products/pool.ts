/** Shares the reference's large matrix products among threads. Each sum stays on one, so no bit of a result changes. */
import { availableParallelism } from 'node:os';
import { Worker } from 'node:worker_threads';
import { type Product, shareProductsWith } from '@opdiff/harness/bounds/dot';
import { byteLength, isScaled, roundUp } from '@opdiff/harness/dtype';
import { bytesOf, tensorOfBytes } from '@opdiff/harness/tensor';
import { builtFile } from '../../built-files.ts';
import { awaitOthers, claimOf, type SharedProduct, takePart, withCounters } from './shared-product.ts';

/** Fewer multiplications are done before another thread has woken. */
const MIN_SHARED_WORK = 2 ** 20;
/** Starting a thread costs about as much as this many, so a run with fewer in all starts none. */
const WORK_BEFORE_THREADS = 2 ** 28;
/** Weights and results pass through shared memory in slabs of about this size. */
const SLAB_BYTES = 16 * 2 ** 20;
/** The calling thread alone copies the slabs, so more threads would gain little. */
const MAX_THREADS = 16;
const F64_BYTES = Float64Array.BYTES_PER_ELEMENT;

/** Shared memory that is used again and again: fresh pages are slow, and idle threads would never free the old. */
class SharedScratch {
  private buffer = new SharedArrayBuffer(0);

  bytes(length: number): Uint8Array {
    if (length > this.buffer.byteLength) this.buffer = new SharedArrayBuffer(Math.max(2 * length, SLAB_BYTES));
    return new Uint8Array(this.buffer, 0, length);
  }

  numbers(count: number): Float64Array {
    return new Float64Array(this.bytes(F64_BYTES * count).buffer, 0, count);
  }
}

/** The calling thread works too, so a product is finished even if no other thread starts. */
export class ProductPool {
  private readonly threads: number;
  private readonly scratch = {
    weights: new SharedScratch(),
    vectors: new SharedScratch(),
    results: new SharedScratch(),
  };
  private workers: Worker[] | undefined;
  private workLeftAlone: number;

  constructor(threads: number, workBeforeThreads = WORK_BEFORE_THREADS) {
    this.workLeftAlone = workBeforeThreads;
    this.threads = threads;
  }

  /** False if the product is left to the caller. */
  share(product: Product): boolean {
    const { rows, vectors } = product;
    const cols = rows.tensor.shape.at(-1) ?? 1;
    const work = rows.count * cols * vectors.length;
    // A slab holds rows of one tensor, and none of the scales that lie beside it.
    if (isScaled(rows.tensor.dtype)) return false;
    if (work < MIN_SHARED_WORK || rows.count <= claimOf(product)) return false;
    this.workLeftAlone -= work;
    if (this.workLeftAlone > 0) return false;
    this.workers ??= Array.from({ length: this.threads - 1 }, () => this.startWorker());
    if (this.workers.length === 0) return false;

    const inputs = this.sharedVectors(product, cols);
    const bytesOfRow = byteLength(rows.tensor.dtype, cols) + 2 * F64_BYTES * vectors.length;
    const slabRows = roundUp(SLAB_BYTES / bytesOfRow, this.threads * claimOf(product));
    for (let start = 0; start < rows.count; start += slabRows) {
      const slab = this.slabOf(product, inputs, start, Math.min(slabRows, rows.count - start));
      for (const worker of this.workers) worker.postMessage(slab);
      takePart(slab);
      if (!awaitOthers(slab)) {
        this.end();
        return false;
      }
      this.collect(slab, product, start);
    }
    return true;
  }

  /** Every later product is declined. */
  async end(): Promise<void> {
    const { workers = [] } = this;
    this.workers = [];
    await Promise.all(workers.map((worker) => worker.terminate()));
  }

  private startWorker(): Worker {
    const worker = new Worker(builtFile('product-thread.js'), { execArgv: [] });
    // Rows that it leaves unfinished are redone by the caller, where an error of the reference then shows.
    worker.on('error', () => {});
    worker.unref();
    return worker;
  }

  private sharedVectors({ vectors }: Product, cols: number): Float64Array[] {
    const all = this.scratch.vectors.numbers(vectors.length * cols);
    return vectors.map(({ values }, index) => {
      all.set(values, index * cols);
      return all.subarray(index * cols, (index + 1) * cols);
    });
  }

  /** `count` of the product's rows from `start` on, as a product of its own. */
  private slabOf({ rows, arithmetic }: Product, inputs: Float64Array[], start: number, count: number): SharedProduct {
    const { dtype } = rows.tensor;
    const cols = inputs[0].length;
    const weights = this.scratch.weights.bytes(byteLength(dtype, count * cols));
    const from = byteLength(dtype, (rows.first + start) * cols);
    weights.set(bytesOf(rows.tensor).subarray(from, from + weights.length));
    const outputs = count * inputs.length;
    const results = this.scratch.results.numbers(2 * outputs);
    return withCounters({
      y: { value: results.subarray(0, outputs), radius: results.subarray(outputs) },
      rows: { tensor: tensorOfBytes(dtype, [count, cols], weights), first: 0, count },
      vectors: inputs.map((values, index) => ({ values, at: index * count })),
      arithmetic,
    });
  }

  private collect(slab: Product, { y, vectors, arithmetic }: Product, start: number): void {
    for (const [index, { at }] of slab.vectors.entries()) {
      const to = vectors[index].at + start;
      y.value.set(slab.y.value.subarray(at, at + slab.rows.count), to);
      if (!arithmetic.valuesOnly) y.radius.set(slab.y.radius.subarray(at, at + slab.rows.count), to);
    }
  }
}

/** While `work` runs, the reference uses this job's share of the cores for large products. */
export async function withProductThreads<T>(work: () => Promise<T>, jobs = 1): Promise<T> {
  const pool = new ProductPool(Math.min(Math.max(Math.floor(availableParallelism() / jobs), 1), MAX_THREADS));
  shareProductsWith((product) => pool.share(product));
  try {
    return await work();
  } finally {
    shareProductsWith(undefined);
    await pool.end();
  }
}
