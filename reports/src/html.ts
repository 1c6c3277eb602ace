import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { GatedReport } from './gated.ts';
import { compactJson } from './json.ts';
import { headlineOf } from './overview.ts';

/** The bundle of viewer/main.ts. It lies beside this module in the build; unit tests run this file from its source. */
const VIEWER = new URL(`${import.meta.url.endsWith('.ts') ? '../../dist' : '.'}/report-viewer.js`, import.meta.url);

/** One file that needs no network: the report as data, and the script that draws it. */
export function renderHtml(report: GatedReport): string {
  const script = readFileSync(VIEWER, 'utf8');
  const hash = createHash('sha256').update(script).digest('base64');
  const policy = `default-src 'none'; script-src 'sha256-${hash}'; style-src 'unsafe-inline'; img-src data:`;
  const results = report.results.map(({ order: _, ...shown }) => shown);
  // With no `<` in it, nothing in the data can end its element.
  const data = compactJson({ ...report, results }).replaceAll('<', '\\u003c');
  const { word, counts } = headlineOf(report);
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>opdiff: ${word.toLowerCase()}</title>
</head>
<body>
<noscript>${word}: ${counts}. The rest of this report needs JavaScript.</noscript>
<script type="application/json" id="report">${data}</script>
<script type="module">${script}</script>
</body>
</html>
`;
}
