import type { Timing } from './record.ts';

/** Long enough to hide a clock's grain and the start of a submission. */
const SAMPLE_MS = 20;
const MAX_RUNS = 1000;
const MIN_SAMPLES = 5;
const MAX_SAMPLES = 15;
/** Once the least number of samples is in, no more are taken after this long. */
const BUDGET_MS = 300;
/** The most that the slowest of steady samples takes, over the fastest. */
const STEADY = 1.15;

/** Does the work that many times, and gives the milliseconds for all. */
export type Stopwatch = (runs: number) => Promise<number>;

function quantile(sorted: readonly number[], share: number): number {
  const at = share * (sorted.length - 1);
  const below = sorted[Math.floor(at)];
  return below + (sorted[Math.ceil(at)] - below) * (at % 1);
}

export function median(values: readonly number[]): number {
  return timingOf(values).medianMs;
}

export function timingOf(milliseconds: readonly number[]): Timing {
  const sorted = milliseconds.toSorted((a, b) => a - b);
  const [minMs, lower, medianMs, upper, maxMs] = [0, 0.25, 0.5, 0.75, 1].map((share) => quantile(sorted, share));
  return { medianMs, minMs, maxMs, spread: (upper - lower) / medianMs, samples: sorted.length };
}

export function runsToFillSample(runMs: number): number {
  return Math.min(MAX_RUNS, Math.ceil(SAMPLE_MS / runMs));
}

export interface WarmUp {
  readonly leastMs: number;
  /** Until then, samples that differ much from each other count as warm-up too. */
  readonly maxMs: number;
}

async function takeSamples(stopwatch: Stopwatch, runs: number): Promise<number[]> {
  const samples: number[] = [];
  const doneAt = performance.now() + BUDGET_MS;
  while (samples.length < (performance.now() < doneAt ? MAX_SAMPLES : MIN_SAMPLES)) {
    samples.push((await stopwatch(runs)) / runs);
  }
  return samples;
}

/** Warms up, which also finds how many runs fill a sample, and then gives the milliseconds a run of each sample. */
export async function sample(stopwatch: Stopwatch, { leastMs, maxMs }: WarmUp): Promise<number[]> {
  const start = performance.now();
  let runs = 1;
  do {
    runs = runsToFillSample((await stopwatch(runs)) / runs);
  } while (performance.now() - start < leastMs);
  for (;;) {
    const samples = await takeSamples(stopwatch, runs);
    const isSteady = Math.max(...samples) <= STEADY * Math.min(...samples);
    if (isSteady || performance.now() - start >= maxMs) return samples;
  }
}
