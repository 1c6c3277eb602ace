import { UsageError } from '@opdiff/harness/errors';
import { isRecord } from '@opdiff/harness/file-text';
import { summarize } from '@opdiff/harness/report';
import schema from '../../schemas/report.schema.json' with { type: 'json' };
import { Document } from './document.ts';
import type { GatedReport } from './gated.ts';

/** A report as it was run: what an earlier gate made of it is dropped. */
export async function readReport(file: string): Promise<GatedReport> {
  const document = await Document.read(file);
  const { value } = document;
  if (!isRecord(value) || !(Number(value.schema) > schema.properties.schema.const || 'results' in value)) {
    throw new UsageError(`${file} is not an opdiff report: it has no "results". Write one with --json`);
  }
  const { gate: _verdict, ...report } = document.validated<GatedReport>(schema);
  const results = report.results.map(({ known: _reason, ...result }) => result);
  return { ...report, results, summary: summarize(results) };
}
