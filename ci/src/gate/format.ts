import { keyOf } from '@opdiff/reports/overview';
import { withComments } from './comments.ts';
import {
  type Baseline,
  EXPECTATIONS_SCHEMA,
  type GateExpectations,
  type KnownFailure,
  SUITES,
  suiteOf,
} from './expectations.ts';

const WHERE = ['backend', 'op', 'model', 'contract', 'kernel', 'adapter', 'level'] as const;
const WHAT = ['when', 'cases', 'except', 'status', 'fault', 'ratio', 'counts', 'flaky', 'reason', 'rivals'] as const;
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
  const inner = members(value).join(', ');
  return inner === '' ? '{}' : `{ ${inner} }`;
}

function members(value: object, keys: readonly string[] = Object.keys(value)): string[] {
  const values = new Map(Object.entries(value));
  return keys.filter((key) => values.get(key) !== undefined).map((key) => member(key, valueText(values.get(key))));
}

/** A line for each member, sorted by name. */
function tableText(key: string, table: object = {}): string[] {
  const lines = sortedBy(Object.entries(table), ([name]) => name).map(([name, value]) =>
    member(name, valueText(value)),
  );
  return lines.length === 0 ? [] : [member(key, block('{', lines, '}'))];
}

function entryText(entry: KnownFailure): string {
  return block('{', [...members(entry, [...WHERE, ...WHAT]), ...tableText('seen', entry.seen)], '}');
}

function entryKey(entry: KnownFailure): string {
  const suite = suiteOf(entry);
  const { backend, kernel = '', adapter = '', level = '', when = '', cases = '', status = '' } = entry;
  return keyOf(backend, SUITES.indexOf(suite), entry[suite], kernel, adapter, level, when, cases, status);
}

function baselineText(baseline: Baseline): string {
  const suites = SUITES.flatMap((suite) => tableText(`${suite}s`, baseline[`${suite}s`]));
  return block('{', [...members(baseline, RECORDED_FROM), ...suites], '}');
}

/** Sorted, with one fact a line, so that a diff shows what changed and nothing else. */
export function formatExpectations({ failures, coverage, schemaLink, comments = [] }: GateExpectations): string {
  const entries = sortedBy(failures, entryKey);
  const baselines = sortedBy(coverage, ({ backend, level }) => keyOf(backend, level));
  const body = [
    ...members({ $schema: schemaLink, schema: EXPECTATIONS_SCHEMA }),
    member('failures', block('[', entries.map(entryText), ']')),
    member('coverage', block('[', baselines.map(baselineText), ']')),
  ];
  return withComments(`${block('{', body, '}')}\n`, comments, (index) => entries[index].origin?.index);
}
