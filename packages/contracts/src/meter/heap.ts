/** V8's own figures for the process or page that runs the engine. */
export interface HeapReading {
  readonly heap: number;
  /** The memory behind array buffers. A page counts it in `heap`. */
  readonly tensors?: number;
}

export interface HeapGauge {
  read(): HeapReading;
  /** Undoes what it has changed in order to measure. */
  stop?(): void;
}

/** What one stretch of code allocates on the host. */
export interface HeapUse extends HeapReading {
  /** What taking the readings allocates. It has been subtracted. */
  readonly floor: number;
  readonly windows: number;
}

export interface HeapWindow {
  /** Runs before each window, unmeasured. */
  prepare(): Promise<void>;
  run(): Promise<void>;
}

const FLOOR_WINDOWS = 8;
/** A figure within the budget is final once it has not fallen for so many windows. */
const CALM_WINDOWS = 4;
/**
 * Cold code allocates until V8 has compiled it, which takes both calls and, on a busy machine, time. A figure over the
 * budget is final once it has not fallen for one of these stretches.
 */
const PATIENCE = [
  { windows: 3000, ms: 1000 },
  { windows: 12, ms: 8000 },
];
const NOTABLE_FALL = 0.95;

async function measureOnce(gauge: HeapGauge, run: () => Promise<void>): Promise<Required<HeapReading>> {
  const before = gauge.read();
  await run();
  const after = gauge.read();
  return { heap: after.heap - before.heap, tensors: (after.tensors ?? 0) - (before.tensors ?? 0) };
}

/**
 * The figures of some windows. One in which the heap shrank says nothing, and is left out. A collection may also free
 * just a part of what its window allocated, so a low figure counts only if the window before it was as low.
 */
class Windows {
  heap = Infinity;
  private lastHeap = Infinity;
  private readonly allTensors: number[] = [];
  private sinceFall = { windows: 0, ms: performance.now() };

  add({ heap, tensors }: Required<HeapReading>): void {
    this.sinceFall.windows++;
    if (heap < 0 || tensors < 0) return;
    const confirmed = Math.max(heap, this.lastHeap);
    this.lastHeap = heap;
    if (confirmed < NOTABLE_FALL * this.heap) this.sinceFall = { windows: 0, ms: performance.now() };
    this.heap = Math.min(this.heap, confirmed);
    this.allTensors.push(tensors);
  }

  get windows(): number {
    return this.allTensors.length;
  }

  /** The median: another thread frees array buffers, and may happen to cancel a window's own. */
  get tensors(): number {
    return this.allTensors.toSorted((a, b) => a - b)[this.windows >> 1];
  }

  hasSettled(enough: number): boolean {
    if (this.heap <= enough) return this.sinceFall.windows >= CALM_WINDOWS;
    const waited = performance.now() - this.sinceFall.ms;
    return PATIENCE.some(({ windows, ms }) => this.sinceFall.windows >= windows && waited >= ms);
  }
}

/** The least that the window allocates, once the JIT has settled. Over `enough` heap bytes, it is given longer to. */
export async function measureHeap(gauge: HeapGauge, window: HeapWindow, enough: number): Promise<HeapUse | undefined> {
  const idle = new Windows();
  while (idle.windows < FLOOR_WINDOWS) idle.add(await measureOnce(gauge, async () => {}));
  const least = new Windows();
  while (!least.hasSettled(idle.heap + enough)) {
    await window.prepare();
    least.add(await measureOnce(gauge, window.run));
  }
  if (least.heap === Infinity) return undefined;
  const tensors = gauge.read().tensors === undefined ? undefined : least.tensors;
  return { heap: Math.max(0, least.heap - idle.heap), tensors, floor: idle.heap, windows: least.windows };
}
