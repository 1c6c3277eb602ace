import { keyOf } from '@opdiff/reports/overview';
import {
  type Baseline,
  EXPECTATIONS_SCHEMA,
  type Expectations,
  type KnownFailure,
  SUITES,
  suiteOf,
} from './expectations.ts';

const WHERE = ['backend', 'op', 'model', 'contract', 'kernel', 'adapter', 'level'] as const;
const WHAT = ['when', 'cases', 'except', 'status', 'fault', 'ratio', 'counts', 'flaky', 'reason'] as const;
const RECORDED_FROM = ['backend', 'source', 'level', 'seed', 'opdiff', 'hardware'] as const;

/** By code unit, since a locale would sort the file differently on another machine. */
function sortedBy<T>(items: readonly T[], key: (item: T) => string): T[] {
  return items.toSorted((a, b) => Number(key(a) > key(b)) - Number(key(a) < key(b)));
}

function block(open: string, items: readonly string[], close: string): string {
  return items.length === 0 ? open + close : `${open}\n${items.join(',\n').replace(/^/gm, '  ')}\n${close}`;
}

function member(key: string, text: string): string {
  return `${JSON.stringify(key)}: ${text}`;
}

/** Lists get a line for each item, and objects one line in all. */
function valueText(value: unknown): string {
  if (Array.isArray(value)) return block('[', value.map(valueText), ']');
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  const inner = members(value, Object.keys(value) as never[]).join(', ');
  return inner === '' ? '{}' : `{ ${inner} }`;
}

function members<T>(value: T, keys: readonly (keyof T & string)[]): string[] {
  return keys.filter((key) => value[key] !== undefined).map((key) => member(key, valueText(value[key])));
}

/** Without the indentation that their lines had, which `block` gives them again. */
function commentLines(comments: readonly string[] = []): string[] {
  return comments.map((comment) => comment.replace(/\n[ \t]*/g, '\n '));
}

function entryText(entry: KnownFailure): string {
  return [...commentLines(entry.origin?.comments), block('{', members(entry, [...WHERE, ...WHAT]), '}')].join('\n');
}

function entryKey(entry: KnownFailure): string {
  const suite = suiteOf(entry);
  const { backend, kernel = '', adapter = '', level = '', when = '', cases = '', status = '' } = entry;
  return keyOf(backend, SUITES.indexOf(suite), entry[suite], kernel, adapter, level, when, cases, status);
}

function baselineText(baseline: Baseline): string {
  const suites = SUITES.flatMap((suite) => {
    const tracks = sortedBy(Object.entries(baseline[`${suite}s`] ?? {}), ([name]) => name);
    const lines = tracks.map(([name, covered]) => member(name, valueText(covered)));
    return lines.length === 0 ? [] : [member(`${suite}s`, block('{', lines, '}'))];
  });
  return block('{', [...members(baseline, RECORDED_FROM), ...suites], '}');
}

/** Sorted, with one fact a line, so that a diff shows what changed and nothing else. */
export function formatExpectations({ failures, coverage, preamble }: Expectations): string {
  const baselines = sortedBy(coverage, ({ backend, level }) => keyOf(backend, level));
  const body = [
    ...members({ $schema: preamble?.schemaLink, schema: EXPECTATIONS_SCHEMA }, ['$schema', 'schema']),
    member('failures', block('[', sortedBy(failures, entryKey).map(entryText), ']')),
    member('coverage', block('[', baselines.map(baselineText), ']')),
  ];
  return `${[...commentLines(preamble?.comments), block('{', body, '}')].join('\n')}\n`;
}
