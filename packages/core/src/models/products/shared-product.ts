/** A matrix product in shared memory, whose rows go to whichever thread asks first. */
import { type Product, rowMultiplier } from '@opdiff/harness/bounds/dot';
import { blockHeight } from '@opdiff/harness/bounds/dot-block';

/** The places in `counters`. */
const CLAIMED = 0;
const FINISHED = 1;
const MIN_CLAIM = 64;
/** A claim takes milliseconds, so a thread that is silent for this long has died. */
const PATIENCE_MS = 20_000;

export interface SharedProduct extends Product {
  /** Rows that are claimed, and rows that are finished. */
  readonly counters: Int32Array;
}

export function withCounters(product: Product): SharedProduct {
  return { ...product, counters: new Int32Array(new SharedArrayBuffer(2 * Int32Array.BYTES_PER_ELEMENT)) };
}

/** Whole blocks, as one thread would make them: a block's numbers decide how its radii are rounded. */
export function claimOf({ vectors }: Product): number {
  return Math.max(blockHeight(vectors.length, vectors[0].values.length), MIN_CLAIM);
}

/** Multiplies rows until none is unclaimed. A thread that comes too late reads nothing but the counters. */
export function takePart(product: SharedProduct): void {
  const { counters, rows } = product;
  const claim = claimOf(product);
  let multiply: ReturnType<typeof rowMultiplier> | undefined;
  for (;;) {
    const start = Atomics.add(counters, CLAIMED, claim);
    if (start >= rows.count) return;
    const end = Math.min(start + claim, rows.count);
    multiply ??= rowMultiplier(product);
    multiply(start, end);
    Atomics.add(counters, FINISHED, end - start);
    Atomics.notify(counters, FINISHED);
  }
}

/** Blocks until the other threads have finished their rows. False if one of them never does. */
export function awaitOthers({ counters, rows }: SharedProduct, patienceMs = PATIENCE_MS): boolean {
  for (;;) {
    const finished = Atomics.load(counters, FINISHED);
    if (finished === rows.count) return true;
    if (Atomics.wait(counters, FINISHED, finished, patienceMs) === 'timed-out') return false;
  }
}
