import { resolve } from 'node:path';
import { UsageError } from '@opdiff/harness/errors';
import type { GatedReport } from './gated.ts';
import { renderHtml } from './html.ts';
import { renderJson } from './json.ts';
import { renderJunit } from './junit.ts';
import { renderMarkdown } from './markdown.ts';
import { checkWritable, writeAtomically } from './output.ts';

const RENDERERS = { json: renderJson, junit: renderJunit, markdown: renderMarkdown, html: renderHtml };

type Format = keyof typeof RENDERERS;

/** Where to write each format. */
export type ReportPaths = { readonly [Name in Format]?: string };

function wanted(paths: ReportPaths): { format: Format; path: string }[] {
  return (Object.keys(RENDERERS) as Format[]).flatMap((format) => {
    const path = paths[format];
    return path === undefined ? [] : [{ format, path }];
  });
}

/** Call it before a run: throws a `UsageError` for a path that could not be written after it. Makes missing folders. */
export async function checkReportPaths(paths: ReportPaths): Promise<void> {
  const taken = new Map<string, Format>();
  for (const { format, path } of wanted(paths)) {
    const rival = taken.get(resolve(path));
    if (rival !== undefined)
      throw new UsageError(`--${rival} and --${format} both name ${path}: give each its own file`);
    taken.set(resolve(path), format);
    await checkWritable(`the --${format} report`, path);
  }
}

/** One format that cannot be written does not cost the others. */
export async function writeReports(report: GatedReport, paths: ReportPaths): Promise<void> {
  const outcomes = await Promise.allSettled(
    wanted(paths).map(async ({ format, path }) =>
      writeAtomically(`the --${format} report`, path, RENDERERS[format](report)),
    ),
  );
  for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
}
