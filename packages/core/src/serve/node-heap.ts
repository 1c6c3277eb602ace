import type { HeapGauge, HeapReading } from '@opdiff/contracts/meter/heap';
import type { Started } from './start.ts';

type Wait = (...args: unknown[]) => Promise<unknown>;

/**
 * This process's heap. While a GPU works, Dawn polls it through the event loop and leaves garbage in proportion to the
 * time that takes. That is no fault of the engine's, so the gauge stands still during such waits.
 */
class NodeHeap implements HeapGauge {
  private readonly ignored = { heap: 0, tensors: 0 };
  private readonly undos: (() => void)[] = [];
  private pausedAt: Required<HeapReading> | undefined;
  private waits = 0;

  read(): Required<HeapReading> {
    const { heapUsed, arrayBuffers } = process.memoryUsage();
    return this.pausedAt ?? { heap: heapUsed - this.ignored.heap, tensors: arrayBuffers - this.ignored.tensors };
  }

  stop(): void {
    for (const undo of this.undos) undo();
  }

  pauseDuring(prototype: object, method: string): void {
    const original: Wait = Reflect.get(prototype, method);
    const watch = (waiting: Promise<unknown>): Promise<unknown> => this.pauseUntil(waiting);
    Reflect.set(prototype, method, function (this: unknown, ...args: unknown[]) {
      return watch(original.apply(this, args));
    });
    this.undos.push(() => Reflect.set(prototype, method, original));
  }

  private pauseUntil(waiting: Promise<unknown>): Promise<unknown> {
    waiting.then(this.resume, this.resume);
    this.waits++;
    this.pausedAt = this.read();
    return waiting;
  }

  private readonly resume = (): void => {
    const { pausedAt } = this;
    if (--this.waits > 0 || pausedAt === undefined) return;
    this.pausedAt = undefined;
    const now = this.read();
    this.ignored.heap += now.heap - pausedAt.heap;
    this.ignored.tensors += now.tensors - pausedAt.tensors;
  };
}

export function nodeHeap({ gpu }: Started): HeapGauge {
  const heap = new NodeHeap();
  if (gpu === undefined) return heap;
  heap.pauseDuring(GPUBuffer.prototype, 'mapAsync');
  heap.pauseDuring(GPUQueue.prototype, 'onSubmittedWorkDone');
  return heap;
}
