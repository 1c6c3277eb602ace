import type { OpSpec } from '@opdiff/harness/op-spec';
import { uncheckedOf } from '@opdiff/harness/report';
import type { GatedReport, GateVerdict, Problem, ProblemKind } from '@opdiff/reports/gated';
import { describeAbsence, describeNote } from '@opdiff/reports/words';
import { checkCoverage } from './coverage.ts';
import type { GateExpectations } from './expectations.ts';
import { checkFailures } from './failures.ts';
import { Run } from './run.ts';

const WARNINGS: readonly ProblemKind[] = ['ratio grew', 'matches nothing', 'not compared'];
const NO_EVIDENCE: readonly ProblemKind[] = ['absent', 'nothing ran', 'unchecked'];

export interface JudgedReport extends GatedReport {
  gate: GateVerdict;
}

function runProblems(report: GatedReport): Problem[] {
  const { complete, backends, summary } = report;
  const absent = backends.filter((backend) => backend.required && backend.absent !== undefined);
  const problems = [
    ...absent.map((backend): Problem => ({ kind: 'absent', backend: backend.name, text: describeAbsence(backend) })),
    ...uncheckedOf(report).map(
      (note): Problem => ({ kind: 'unchecked', backend: note.backend, text: describeNote(note) }),
    ),
  ];
  if (!complete) return [...problems, { kind: 'incomplete', text: 'the run was interrupted. Run it again to its end' }];
  const ran = summary.pass + summary.fail + summary.error;
  return ran > 0 ? problems : [...problems, { kind: 'nothing ran', text: 'every case was skipped' }];
}

/** The report with its verdict. The specs give the params that case ids leave out. It reads and writes nothing. */
export function gate(report: GatedReport, expectations: GateExpectations, specs: readonly OpSpec[]): JudgedReport {
  const run = new Run(report, expectations, specs);
  const { problems: ofFailures, known } = checkFailures(run);
  const problems = [...runProblems(report), ...ofFailures, ...checkCoverage(run)];
  const failures = problems.filter(({ kind }) => !WARNINGS.includes(kind));
  const warnings = problems.filter(({ kind }) => WARNINGS.includes(kind));
  return {
    ...report,
    results: report.results.map((result) => (known.has(result) ? { ...result, known: known.get(result) } : result)),
    gate: { passed: failures.length === 0, file: expectations.file, failures, warnings },
  };
}

/** 3 if the run lacks evidence that it should have, and 1 for any other failure. */
export function exitStatusOf({ passed, failures }: GateVerdict): number {
  if (passed) return 0;
  return failures.some(({ kind }) => NO_EVIDENCE.includes(kind)) ? 3 : 1;
}
