import { completeParams, paramTable, repairedCase } from '@opdiff/harness/case';
import { NOT_SANITIZED } from '@opdiff/harness/checker';
import type { OpSpec } from '@opdiff/harness/op-spec';
import type { Params, ParamValue } from '@opdiff/harness/params';
import type { Result, Suite } from '@opdiff/harness/report';
import type { GatedReport } from '@opdiff/reports/gated';
import { groupsOf, shownFindings, subjectOf } from '@opdiff/reports/overview';
import type { CaseParams } from './pattern.ts';

/** What patterns may ask about in the suites whose cases are not an op's. */
export const SUITE_PARAMS = { model: ['layer', 'stage'], contract: ['model'] };

/** A case that ran. Its id is the case id of an op, the stage of a model, or the model of a contract. */
export interface TrackedCase extends CaseParams {
  readonly result: Result;
  /** The known fault that its finding names, whether or not that reproduces this very case. */
  readonly fault?: string;
  /** Other faults that fit its finding as well. */
  readonly rivals: readonly string[];
}

/** What the gate follows from run to run: one kernel of an op, one model or one contract, on one backend. */
export interface Track {
  readonly backend: string;
  readonly suite: Suite;
  readonly subject: string;
  readonly kernel?: string;
  readonly spec?: OpSpec;
  readonly outcomes: readonly TrackedCase[];
  readonly skips: readonly Result[];
}

function valueOfText(text: string): ParamValue {
  if (text === 'true' || text === 'false') return text === 'true';
  return Number.isNaN(Number(text)) ? text : Number(text);
}

/** An id leaves out the params that have their default, which only the spec knows. */
function opParams(id: string, spec: OpSpec | undefined): Params {
  const given = Object.fromEntries(
    [...id.matchAll(/(\w+)=([^,]*)/g)].map(([, name, text]) => [name, valueOfText(text)]),
  );
  return spec === undefined ? given : completeParams(spec, given);
}

function identify(result: Result, spec: OpSpec | undefined): CaseParams {
  if (result.suite === 'op') return { id: result.case, params: opParams(result.case, spec) };
  if (result.suite === 'contract') return { id: result.case, params: { model: result.case } };
  const [, layer, stage] = /^layers\.(\d+)\.(.*)$/.exec(result.name) ?? [];
  return { id: result.name, params: layer === undefined ? { stage: result.name } : { layer: Number(layer), stage } };
}

function kernelOf({ suite, kernel }: Result): string | undefined {
  return suite === 'op' ? kernel : undefined;
}

export function tracksOf(report: GatedReport, specs: readonly OpSpec[]): Track[] {
  const findings = new Map(
    shownFindings(report).flatMap(({ finding, results }) => results.map((result) => [result, finding])),
  );
  const groups = groupsOf(report.results, (each) => [each.backend, each.suite, subjectOf(each), kernelOf(each)]);
  return groups.map((results) => {
    const [first] = results;
    const spec = first.suite === 'op' ? specs.find(({ name }) => name === first.name) : undefined;
    return {
      backend: first.backend,
      suite: first.suite,
      subject: subjectOf(first),
      kernel: kernelOf(first),
      spec,
      outcomes: results
        .filter(({ status }) => status !== 'skip')
        .map((result) => {
          const { fault, rivals = [] } = findings.get(result) ?? {};
          return { ...identify(result, spec), result, fault, rivals };
        }),
      // A skipped check is no skipped case.
      skips: results.filter(({ status, reason }) => status === 'skip' && !reason?.startsWith(NOT_SANITIZED)),
    };
  });
}

/** `matvec`, or `matvec (tiled)`: its key in a baseline. */
export function trackName({ subject, kernel }: Pick<Track, 'subject' | 'kernel'>): string {
  return kernel === undefined ? subject : `${subject} (${kernel})`;
}

/** The spec's own cases of the default level, in the conventions that all of the track's cases share. */
export function namedCaseIds({ spec, outcomes }: Track): string[] {
  if (spec === undefined) return [];
  const shared = Object.entries(outcomes[0]?.params ?? {}).filter(
    ([name, value]) =>
      paramTable(spec)[name]?.kind === 'convention' && outcomes.every(({ params }) => params[name] === value),
  );
  const rows = spec.cases.filter(({ level, derived }) => level === undefined && !derived);
  return rows.flatMap((row) => repairedCase(spec, { ...Object.fromEntries(shared), ...row })?.id ?? []);
}

export function fails({ result }: TrackedCase): boolean {
  return result.status !== 'pass';
}

export function isGivenUp({ reason }: Result): boolean {
  return reason?.startsWith('given up') === true;
}

export function passes(outcome: TrackedCase): boolean {
  return !fails(outcome);
}

/** Whether a key of a baseline names any kernel of the track's op. */
export function isKernelOf(name: string, { subject }: Track): boolean {
  return name === subject || name.startsWith(`${subject} (`);
}
