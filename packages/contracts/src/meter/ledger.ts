import {
  type Awaitable,
  COUNTERS,
  type Counter,
  type Counts,
  countsBetween,
  type DeviceMeter,
  type Usage,
} from './meter.ts';
import { sitesOf, type Trace, traceBelow } from './sites.ts';

/** Taking a stack costs more than most of the calls that are counted. */
const MAX_TRACES = 200;

type Method = (...args: unknown[]) => unknown;

/** Gets the result and the arguments of a call that has returned. */
type Observer = (result: never, ...args: never[]) => void;

/** Where the counts of one measurement came from. */
class Traces {
  readonly byCounter = new Map(COUNTERS.map((counter): [Counter, Trace[]] => [counter, []]));
  /** Of the allocations that are still live. */
  readonly byMemory = new Map<unknown, Trace>();

  sites(counter: Counter): string[] {
    return sitesOf(counter === 'live_bytes' ? this.byMemory.values() : (this.byCounter.get(counter) ?? []));
  }
}

/** The bookkeeping that the meters of all APIs share. Each says which methods to watch, and what a call costs. */
export class Ledger implements DeviceMeter {
  private readonly totals = Object.fromEntries(COUNTERS.map((counter) => [counter, 0])) as Record<Counter, number>;
  private readonly measurements = new Set<Traces>();
  private readonly sizes = new Map<unknown, number>();
  private readonly restorers = new Map<object, (() => void)[]>();
  /** The watched method that is being observed, and its stack once that has been taken. */
  private call: { readonly method: Method; trace?: Trace } | undefined;
  private stopped = false;

  get counts(): Counts {
    return { ...this.totals };
  }

  async measure<Result>(work: () => Awaitable<Result>): Promise<Usage<Result>> {
    if (this.stopped) throw new Error('this meter has been stopped: attach a new one');
    const before = this.counts;
    const traces = new Traces();
    this.measurements.add(traces);
    try {
      const result = await work();
      return { result, counts: countsBetween(before, this.totals) as Counts, sites: (name) => traces.sites(name) };
    } finally {
      this.measurements.delete(traces);
    }
  }

  stop(): void {
    this.stopped = true;
    for (const target of [...this.restorers.keys()]) this.unwatch(target);
  }

  /** Replaces methods of this one object, until `unwatch` or `stop`. */
  watch(target: object, observers: Readonly<Record<string, Observer>>): void {
    const restorers = Object.entries(observers).map(([name, observer]) => this.replace(target, name, observer));
    this.restorers.set(target, [...restorers, ...(this.restorers.get(target) ?? [])]);
  }

  /** For an object that is soon dropped, and must not be kept alive. */
  watchBriefly(target: object, observers: Readonly<Record<string, Observer>>): void {
    for (const [name, observer] of Object.entries(observers)) this.replace(target, name, observer);
  }

  isWatching(target: object): boolean {
    return this.restorers.has(target);
  }

  unwatch(target: object): void {
    for (const restore of this.restorers.get(target) ?? []) restore();
    this.restorers.delete(target);
  }

  add(counter: Counter, amount = 1): void {
    this.totals[counter] += amount;
    for (const { byCounter } of this.measurements) {
      const traces = byCounter.get(counter) as Trace[];
      if (traces.length < MAX_TRACES) traces.push(this.trace());
    }
  }

  readback(bytes: number): void {
    this.add('readbacks');
    this.add('readback_bytes', bytes);
  }

  upload(bytes: number): void {
    this.add('uploads');
    this.add('upload_bytes', bytes);
  }

  /** What `memory` held before is freed. */
  allocate(memory: unknown, bytes: number): void {
    this.free(memory);
    this.add('allocations');
    this.add('allocated_bytes', bytes);
    this.sizes.set(memory, bytes);
    this.totals.live_bytes += bytes;
    for (const { byMemory } of this.measurements) byMemory.set(memory, this.trace());
  }

  free(memory: unknown): void {
    this.totals.live_bytes -= this.sizes.get(memory) ?? 0;
    this.sizes.delete(memory);
    for (const { byMemory } of this.measurements) byMemory.delete(memory);
  }

  private trace(): Trace {
    if (this.call === undefined) return {};
    this.call.trace ??= traceBelow(this.call.method);
    return this.call.trace;
  }

  private replace(target: object, name: string, observer: Observer): () => void {
    const original: unknown = Reflect.get(target, name);
    if (typeof original !== 'function') return () => {};
    const wasOwn = Object.hasOwn(target, name);
    const method: Method = (...args) => {
      const result = Reflect.apply(original, target, args);
      if (this.stopped) return result;
      this.call = { method };
      (observer as Method)(result, ...args);
      this.call = undefined;
      return result;
    };
    Object.defineProperty(target, name, { value: method, configurable: true, writable: true });
    return () => {
      // Whoever has wrapped it since goes on calling it.
      if (Reflect.get(target, name) !== method) return;
      if (wasOwn) Reflect.set(target, name, original);
      else Reflect.deleteProperty(target, name);
    };
  }
}
