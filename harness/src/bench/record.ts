import type { BackendRecord, Level, Status } from '../report.ts';

export const BENCH_SCHEMA = 1;

/** Of the milliseconds that one call, one token or one prompt takes. */
export interface Timing {
  readonly medianMs: number;
  readonly minMs: number;
  readonly maxMs: number;
  /** The distance between the quartiles, over the median. */
  readonly spread: number;
  readonly samples: number;
}

/** `device`: timestamp queries, a host kernel's own process, or a client's `timer`. `wall`: from the first command to a read's answer. */
export type Clock = 'device' | 'wall';

export interface Figures extends Partial<Timing> {
  readonly clock?: Clock;
  /** The name of the clock of an `exec:` client, which reported the time itself. */
  readonly timer?: string;
  /** The time includes sending operands to an `exec:` client, and its outputs back. */
  readonly includesTransfer?: boolean;
  /** What one call must read and write, with quantized weights counted as they are packed. */
  readonly bytes?: number;
  readonly flops?: number;
  /** What the calls touch before one meets the same memory again. */
  readonly workingSetBytes?: number;
  readonly gbPerSecond?: number;
  readonly gflopPerSecond?: number;
  /** `gbPerSecond` over the backend's `copyGbPerSecond`. */
  readonly copyShare?: number;
  readonly tokensPerSecond?: number;
  readonly callsPerToken?: number;
  readonly dispatchesPerToken?: number;
  /** The earlier file's median over this one. */
  readonly speedup?: number;
}

/** Only a pass has figures. */
export interface BenchOutcome extends Figures {
  readonly status: Status;
  readonly reason?: string;
}

export interface Measurement extends BenchOutcome {
  readonly suite: 'op' | 'model';
  /** The op, `decode` or `prefill`. */
  readonly name: string;
  readonly case: string;
  readonly backend: string;
  readonly kernel?: string;
}

export interface BenchBackend extends BackendRecord {
  /** Bytes read and bytes written both count. */
  readonly copyGbPerSecond?: number;
}

/** Where figures go as they are measured, so that an interrupted run still has them. */
export interface BenchCollector {
  readonly results: Measurement[];
  /** By the backend's name. */
  readonly copyRates: Map<string, number>;
}

export interface BenchReport {
  readonly schema: typeof BENCH_SCHEMA;
  readonly kind: 'bench';
  readonly versions: Readonly<Record<string, string>>;
  readonly processor: string;
  readonly seed: number;
  readonly level: Level;
  /** False if the run was interrupted. */
  readonly complete: boolean;
  readonly backends: readonly BenchBackend[];
  readonly results: readonly Measurement[];
}
