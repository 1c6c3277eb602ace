// Tells opdiff's own files from all others, by what every release has written in them.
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

export const IS_OURS = {
  json: jsonWhere((value) => hasResults(value) && value.kind === undefined),
  junit: startsWith(/^<\?xml [^>]*>\s*<testsuites name="opdiff"/),
  markdown: startsWith(/^## opdiff: .*\s+\S+ passed, \S+ failed, .*\(seed \d+, level /),
  html: startsWith(/^<!doctype html>.*<title>opdiff: .*<script type="application\/json" id="report">/s),
  bench: jsonWhere((value) => hasResults(value) && value.kind === 'bench'),
  scorecard: jsonWhere(({ faults, honest, rules }) => [faults, honest, rules].every(Array.isArray)),
} satisfies Record<string, Recognizer>;
