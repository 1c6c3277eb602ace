import type { Finding } from '@opdiff/harness/report';
import { findingFacts, findingTitle } from '@opdiff/reports/words';

/** What came of one test. The first failure of each finding tells all of it, and has the repeat command. */
export type Verdict =
  | { readonly status: 'pass' }
  | { readonly status: 'skip'; readonly text: string }
  | { readonly status: 'fail'; readonly reason: string; readonly text: string; readonly repeat: string | undefined };

export function describeFailure(reason: string, finding: Finding | undefined): string {
  if (finding === undefined) return reason;
  const facts = findingFacts(finding).map(([label, text]) => `  ${label.padEnd(12)} ${text}`);
  return [reason, '', findingTitle(finding), ...facts].join('\n');
}
