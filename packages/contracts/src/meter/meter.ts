export const COUNTERS = [
  'allocations',
  'allocated_bytes',
  'readbacks',
  'readback_bytes',
  'uploads',
  'upload_bytes',
  'submissions',
  'dispatches',
  'pipelines',
  'bind_groups',
  'live_bytes',
] as const;

export type Counter = (typeof COUNTERS)[number];

/** All only ever rise, but for `live_bytes`: the bytes allocated less those freed. */
export type Counts = Readonly<Record<Counter, number>>;

export type Awaitable<T> = T | Promise<T>;

/** What a device did while some code ran. */
export interface Usage<Result = unknown, Counted = Counts> {
  /** What that code returned. */
  readonly result: Result;
  readonly counts: Counted;
  /** `file:line` of the calls that spent a counter, the most frequent first. */
  sites(counter: Counter): string[];
}

/** Counts what one device does. */
export interface Meter<Counted = Counts> {
  /** Runs `work` and waits for it. Measurements may nest. */
  measure<Result>(work: () => Awaitable<Result>): Promise<Usage<Result, Counted>>;
  /** Leaves the device as it was found. */
  stop(): void;
}

/** A meter on a real API. */
export interface DeviceMeter extends Meter {
  /** The totals since it was attached. */
  readonly counts: Counts;
}

/** What was added to each counter that both readings have. */
export function countsBetween(before: Partial<Counts>, after: Partial<Counts>): Partial<Counts> {
  const differences = COUNTERS.map((counter) => [counter, Number(after[counter]) - Number(before[counter])] as const);
  return Object.fromEntries(differences.filter(([, difference]) => Number.isFinite(difference)));
}

/** A meter that takes an engine's word. `read` gives its running totals. */
export function selfReportedMeter(read: () => Awaitable<Partial<Counts>>): Meter<Partial<Counts>> {
  return {
    async measure(work) {
      const before = { ...(await read()) };
      const result = await work();
      return { result, counts: countsBetween(before, { ...(await read()) }), sites: () => [] };
    },
    stop() {},
  };
}
