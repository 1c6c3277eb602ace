import { formatValue } from '@opdiff/harness/compare';
import { findingOf, isFailure, type Recorder } from '@opdiff/harness/recorder';
import type { StageEntry, StageResults } from './stage-results.ts';

/** A radius of this share of the values lets all but gross faults pass. */
const WIDE = 0.1;

/** What a backend was checked on. */
export interface CheckedModel {
  readonly model: string;
  readonly repeat: string;
  /** The places of the model and of the backend in the run. */
  readonly order: readonly [number, number];
}

function finite(figure: number | undefined): number | undefined {
  return Number.isFinite(figure) ? figure : undefined;
}

function symptomsOf({ status, error = 0 }: StageEntry): string[] | undefined {
  if (status !== 'fail') return undefined;
  return Number.isFinite(error) ? ['wrong'] : ['wrong', Number.isNaN(error) ? 'nan' : 'infinity'];
}

function noteWidth(recorder: Recorder, { entries }: StageResults, model: string): void {
  const wide = [...entries].filter(([, { width = 0 }]) => width > WIDE && Number.isFinite(width));
  if (wide.length === 0) return;
  const widest = Math.max(...wide.map(([, { width = 0 }]) => width));
  const stages = wide.length === 1 ? wide[0][0] : `${wide.length} stages, from ${wide[0][0]} on`;
  const size = `the radius is too wide to mean much, up to ${formatValue(100 * widest, 2)}% of the values`;
  recorder.note('wide radius', model, `at ${stages}, ${size}: only gross faults show there`);
}

/** Adds a result for each stage, in order, and a finding at the first that diverges. */
export function publish(recorder: Recorder, results: StageResults, { model, repeat, order }: CheckedModel): void {
  const { firstFailure } = results;
  for (const [index, [name, entry]] of [...results.entries].entries()) {
    const { status, reason, diagnosis, fault, heatMap, caseId } = entry;
    const result = recorder.result([...order, index], {
      name,
      case: model,
      status,
      reason,
      symptoms: symptomsOf(entry),
      ratio: finite(entry.ratio),
      error: finite(entry.error),
      diagnosis,
      smallest: caseId,
      repeat: isFailure(entry) ? repeat : undefined,
    });
    if (name !== firstFailure) continue;
    const failsWhen = caseId && `called as ${caseId}`;
    recorder.finding({ ...findingOf([result], 1), smallest: caseId ?? model, failsWhen, fault, heatMap });
  }
  noteWidth(recorder, results, model);
}
