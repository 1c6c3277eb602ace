import { formatValue } from '@opdiff/harness/compare';
import type { Finding, Note, Result } from '@opdiff/harness/report';
import type { Collector } from '@opdiff/harness/suite';
import { type Entry, isFailure, type Tally } from './tally.ts';

/** A radius of this share of the values lets all but gross faults pass. */
const WIDE = 0.1;
const MODEL_SUITE_ORDER = 1;

/** Whose results these are. */
export interface Origin {
  readonly model: string;
  readonly backend: string;
  readonly repeat: string;
  /** The places of the model and of the backend in the run. */
  readonly order: readonly [number, number];
}

function finite(figure: number | undefined): number | undefined {
  return Number.isFinite(figure) ? figure : undefined;
}

function symptomsOf({ status, error = 0 }: Entry): string[] | undefined {
  if (status !== 'fail') return undefined;
  return Number.isFinite(error) ? ['wrong'] : ['wrong', Number.isNaN(error) ? 'nan' : 'infinity'];
}

function findingOf({ entries, firstFailure }: Tally, { model, backend, repeat }: Origin): Finding | undefined {
  const entry = firstFailure === undefined ? undefined : entries.get(firstFailure);
  if (firstFailure === undefined || entry === undefined) return undefined;
  const { status, reason = '', diagnosis, fault, heatMap, caseId } = entry;
  return {
    suite: 'model',
    name: firstFailure,
    backend,
    status: status === 'error' ? 'error' : 'fail',
    cases: [model],
    total: 1,
    smallest: caseId ?? model,
    reason,
    failsWhen: caseId && `called as ${caseId}`,
    diagnosis,
    fault,
    repeat,
    heatMap,
  };
}

function widthNote({ entries }: Tally, { model, backend }: Origin): Note[] {
  const wide = [...entries].filter(([, { width = 0 }]) => width > WIDE && Number.isFinite(width));
  if (wide.length === 0) return [];
  const widest = Math.max(...wide.map(([, { width = 0 }]) => width));
  const stages = wide.length === 1 ? wide[0][0] : `${wide.length} stages, from ${wide[0][0]} on`;
  const size = `the radius is too wide to mean much, up to ${formatValue(100 * widest, 2)}% of the values`;
  return [{ kind: 'wide radius', backend, name: model, text: `at ${stages}, ${size}: only gross faults show there` }];
}

/** Adds a result for each stage, in order, and a finding at the first that diverges. */
export function publish(collector: Collector, tally: Tally, origin: Origin): void {
  const { model, backend, repeat, order } = origin;
  const results = [...tally.entries].map(
    ([name, entry], index): Result => ({
      suite: 'model',
      name,
      case: model,
      backend,
      status: entry.status,
      reason: entry.reason,
      symptoms: symptomsOf(entry),
      ratio: finite(entry.ratio),
      error: finite(entry.error),
      diagnosis: entry.diagnosis,
      smallest: entry.caseId,
      repeat: isFailure(entry) ? repeat : undefined,
      order: [MODEL_SUITE_ORDER, ...order, index],
    }),
  );
  const finding = findingOf(tally, origin);
  collector.results.push(...results);
  if (finding) collector.findings.push(finding);
  collector.notes.push(...widthNote(tally, origin));
}
