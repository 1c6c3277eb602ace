import { writeAtomically } from '@opdiff/harness/node/output';
import type { OutputFile } from './check-outputs.ts';
import type { GatedReport } from './gated.ts';
import { renderHtml } from './html.ts';
import { renderJson } from './json.ts';
import { renderJunit } from './junit.ts';
import { renderMarkdown } from './markdown.ts';
import { IS_OURS, sealed } from './recognize.ts';

const RENDERERS = {
  json: renderJson,
  junit: renderJunit,
  markdown: (report: GatedReport): string => sealed(renderMarkdown(report)),
  html: renderHtml,
};

type ReportFormat = keyof typeof RENDERERS;

/** Where to write each format. */
export type ReportPaths = { readonly [Name in ReportFormat]?: string };

export function reportOutputs(paths: ReportPaths): (OutputFile & { readonly flag: ReportFormat })[] {
  return (Object.keys(RENDERERS) as ReportFormat[]).flatMap((flag) => {
    const path = paths[flag];
    return path === undefined ? [] : [{ flag, path, what: `the --${flag} report`, isOurs: IS_OURS[flag] }];
  });
}

/** One format that cannot be written does not cost the others. */
export async function writeReports(report: GatedReport, paths: ReportPaths): Promise<void> {
  const outcomes = await Promise.allSettled(
    reportOutputs(paths).map(async ({ flag, what, path }) => writeAtomically(what, path, RENDERERS[flag](report))),
  );
  for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
}
