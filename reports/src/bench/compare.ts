import type { BenchReport, Measurement } from '@opdiff/harness/bench/record';
import { UsageError } from '@opdiff/harness/errors';
import { isRecord } from '@opdiff/harness/file-text';
import schema from '../../../schemas/bench.schema.json' with { type: 'json' };
import { Document } from '../document.ts';
import { keyOf } from '../overview.ts';

export async function readBench(file: string): Promise<BenchReport> {
  const document = await Document.read(file);
  if (!isRecord(document.value) || document.value.kind !== 'bench') {
    throw new UsageError(`${file} holds no figures to compare with. Write them with opdiff bench --json`);
  }
  return document.validated<BenchReport>(schema);
}

function resultKey({ name, case: id, backend, kernel }: Measurement): string {
  return keyOf(name, id, backend, kernel);
}

/** For each result that both runs timed, the earlier one. */
function pairsOf(report: BenchReport, earlier: BenchReport): Map<Measurement, Measurement> {
  const before = new Map(earlier.results.map((result) => [resultKey(result), result]));
  const pairs = report.results.flatMap((result) => {
    const then = before.get(resultKey(result));
    return then?.medianMs && result.medianMs ? [[result, then] as const] : [];
  });
  return new Map(pairs);
}

/** The results that both runs timed, but by different clocks: a client's own leaves out what any other counts. */
export function onOtherClocks(report: BenchReport, earlier: BenchReport): Measurement[] {
  return [...pairsOf(report, earlier)].flatMap(([result, then]) => (result.timer === then.timer ? [] : [result]));
}

/** Gives a `speedup` to each result that both runs timed alike. */
export function compared(report: BenchReport, earlier: BenchReport): BenchReport {
  const pairs = pairsOf(report, earlier);
  const results = report.results.map((result) => {
    const then = pairs.get(result);
    if (then === undefined || then.timer !== result.timer) return result;
    return { ...result, speedup: Number(then.medianMs) / Number(result.medianMs) };
  });
  return { ...report, results };
}
