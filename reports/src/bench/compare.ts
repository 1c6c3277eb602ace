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

/** Gives a `speedup` to each result that both runs timed. */
export function compared(report: BenchReport, earlier: BenchReport): BenchReport {
  const before = new Map(earlier.results.map((result) => [resultKey(result), result.medianMs]));
  const results = report.results.map((result) => {
    const earlierMs = before.get(resultKey(result));
    return earlierMs && result.medianMs ? { ...result, speedup: earlierMs / result.medianMs } : result;
  });
  return { ...report, results };
}
