// Tells opdiff's own files from all others, by what every release has written in them.
import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import { isRecord } from '@opdiff/harness/file-text';

const START_BYTES = 1024;

type Recognizer = (file: string) => Promise<boolean>;

function startsWith(pattern: RegExp): Recognizer {
  return async (file) => pattern.test(await text(createReadStream(file, { end: START_BYTES })));
}

const startsAsObject = startsWith(/^\s*\{/);

function jsonWhere(test: (value: Record<string, unknown>) => boolean): Recognizer {
  return async (file) => (await startsAsObject(file)) && test(JSON.parse(await readFile(file, 'utf8')));
}

function hasResults({ versions, results }: Record<string, unknown>): boolean {
  return isRecord(versions) && typeof versions.opdiff === 'string' && Array.isArray(results);
}

/** A text format takes additions without complaint, so its start is not enough. */
function wholeText(start: RegExp, test: (content: string) => boolean): Recognizer {
  return async (file) =>
    (await startsWith(start)(file)) && test((await readFile(file, 'utf8')).replaceAll('\r\n', '\n'));
}

function endsAtFirst(tag: string): (content: string) => boolean {
  return (content) => content.includes(tag) && content.slice(content.indexOf(tag)).trim() === tag;
}

/** Ends Markdown with a comment that holds its checksum, by which any later edit shows. */
export function sealed(markdown: string): string {
  return `${markdown}\n<!-- opdiff ${createHash('sha256').update(markdown).digest('hex').slice(0, 16)} -->\n`;
}

/** 0.1.0 wrote no checksum. These are all the lines below its headline, with § for each code span. */
const UNSEALED_LINES = [
  /^(### (Gate|Failures|Skipped)|<\/details>|… and \S+ more [a-z ]+\.|)$/,
  /^<details><summary>\S+ (known failure|note)s?<\/summary>$/,
  /^\| (op|model|contract|---|§) \|.*\|$/,
  /^- (§: §?|(warning, )?\*\*[a-z ]+\*\*: §|\*\*(FAIL|ERROR)\*\* §|\S+ on §: §? \(§\))$/,
  /^- (not covered|not deterministic|given up|filled|wide radius|info): §$/,
  /^ {2}- (§|[a-z ]+: §?)$/,
];

function isUntouchedMarkdown(content: string): boolean {
  const seal = content.lastIndexOf('\n<!-- opdiff ');
  if (seal >= 0) return content === sealed(content.slice(0, seal));
  const lines = content
    .replace(/(`+).+?\1/g, '§')
    .split('\n')
    .slice(3);
  return lines.every((line) => UNSEALED_LINES.some((pattern) => pattern.test(line)));
}

export const IS_OURS = {
  json: jsonWhere((value) => hasResults(value) && value.kind === undefined),
  junit: wholeText(/^<\?xml [^>]*>\s*<testsuites name="opdiff"/, endsAtFirst('</testsuites>')),
  markdown: wholeText(/^## opdiff: .*\s+\S+ passed, \S+ failed, .*\(seed \d+, level /, isUntouchedMarkdown),
  html: wholeText(
    /^<!doctype html>.*<title>opdiff: .*<script type="application\/json" id="report">/s,
    endsAtFirst('</html>'),
  ),
  bench: jsonWhere((value) => hasResults(value) && value.kind === 'bench'),
  scorecard: jsonWhere(({ faults, honest, rules }) => [faults, honest, rules].every(Array.isArray)),
} satisfies Record<string, Recognizer>;
