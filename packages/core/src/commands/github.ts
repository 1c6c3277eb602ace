import { randomUUID } from 'node:crypto';
import { appendFile } from 'node:fs/promises';
import { relative, sep } from 'node:path';
import { renderAnnotations, withoutCommands } from '@opdiff/ci/github';
import { fileProblem } from '@opdiff/harness/node/file-problem';
import type { GatedReport } from '@opdiff/reports/gated';
import { renderMarkdown } from '@opdiff/reports/markdown';

function inGitHubActions(): boolean {
  return process.env.GITHUB_ACTIONS === 'true';
}

/** Under GitHub Actions, nothing that `work` prints is taken for a workflow command. */
export async function withPlainLog<T>(log: NodeJS.WritableStream, work: () => Promise<T>): Promise<T> {
  if (!inGitHubActions()) return work();
  const [stop, resume] = withoutCommands(randomUUID());
  log.write(stop);
  try {
    return await work();
  } finally {
    log.write(resume);
  }
}

/** Under GitHub Actions, prints the annotations and adds to the job summary. */
export async function tellGitHub(log: NodeJS.WritableStream, report: GatedReport): Promise<void> {
  if (!inGitHubActions()) return;
  const { GITHUB_WORKSPACE = '.', GITHUB_STEP_SUMMARY } = process.env;
  log.write(renderAnnotations(report, (path) => relative(GITHUB_WORKSPACE, path).replaceAll(sep, '/')));
  if (!GITHUB_STEP_SUMMARY) return;
  await appendFile(GITHUB_STEP_SUMMARY, `${renderMarkdown(report)}\n`).catch((error) => {
    console.error(`warning: cannot write the job summary to ${GITHUB_STEP_SUMMARY}: ${fileProblem(error)}`);
  });
}
