import { type Finding, type Result, summarize } from '@opdiff/harness/report';
import type { GatedReport } from '@opdiff/reports/gated';

/** Text that would act, if it could, in every format that a report is written in. */
export const HOSTILE =
  '</script><img src=x onerror="window.hacked=1">]]>&amp;`|\\|@octocat\u001b[2J\u0000\u202e\n::error::x';

export function sampleResult(changes: Partial<Result> = {}): Result {
  return { suite: 'op', name: 'matvec', case: 'matvec:rows=1,cols=64', backend: 'mine', status: 'pass', ...changes };
}

/** A complete, unsharded run of the gate, with the backends that the results name. */
export function sampleReport(results: Result[], changes: Partial<GatedReport> = {}): GatedReport {
  const names = [...new Set(results.map(({ backend }) => backend))];
  return {
    schema: 1,
    versions: { opdiff: '1.0.0' },
    seed: 0,
    level: 'default',
    complete: true,
    backends: names.map((name) => ({ name, source: name, kind: 'webgpu', adapter: 'SwiftShader', software: true })),
    summary: summarize(results),
    results,
    findings: [],
    notes: [],
    scope: { allBackends: false, wholeSuites: ['op', 'model', 'contract'] },
    ...changes,
  };
}

export function sampleFinding(changes: Partial<Finding> = {}): Finding {
  const smallest = 'matvec:rows=1,cols=65';
  const told = { smallest, reason: 'y[0]: got 3, expected 5, allowed ±0', repeat: `opdiff run --case ${smallest}` };
  return {
    suite: 'op',
    name: 'matvec',
    backend: 'mine',
    status: 'fail',
    cases: [smallest],
    total: 1,
    ...told,
    ...changes,
  };
}

/** `HOSTILE` in every field that a user can fill. */
export function hostileReport(): GatedReport {
  const text = { backend: HOSTILE, kernel: HOSTILE, reason: HOSTILE, diagnosis: HOSTILE, repeat: HOSTILE };
  const measures = [{ counter: HOSTILE, count: 2, budget: 1, sites: [HOSTILE], note: HOSTILE }];
  const results = [
    sampleResult({ ...text, name: HOSTILE, case: HOSTILE, status: 'fail' }),
    sampleResult({ ...text, status: 'skip' }),
    sampleResult({ ...text, suite: 'model', name: HOSTILE, case: HOSTILE, status: 'error' }),
    sampleResult({ ...text, suite: 'contract', name: HOSTILE, case: HOSTILE, status: 'fail', measures }),
  ];
  const problem = { kind: 'lost coverage', text: HOSTILE, repeat: HOSTILE, line: 1 } as const;
  return sampleReport(results, {
    backends: [{ name: HOSTILE, source: HOSTILE, adapter: HOSTILE }],
    notes: [{ kind: 'info', backend: HOSTILE, name: HOSTILE, text: HOSTILE }],
    gate: { passed: false, file: HOSTILE, failures: [problem], warnings: [] },
  });
}

/** `count` results over 40 ops and 5 backends. One in five fails, each with a diagnosis of its own. */
export function largeReport(count: number): GatedReport {
  const results = Array.from({ length: count }, (_, index) => {
    const name = `op${index % 40}`;
    const base = {
      name,
      case: `${name}:cols=${index}`,
      backend: `backend${Math.floor(index / 40) % 5}`,
      size: index + 1,
    };
    const failure = {
      status: 'fail',
      ratio: 2 + index,
      reason: `wrong ${index}`,
      diagnosis: `cause ${index}`,
    } as const;
    return sampleResult({
      ...base,
      ...(Math.floor(index / 200) % 5 === 0 ? failure : { ratio: 1 / (2 + (index % 97)) }),
    });
  });
  return sampleReport(results);
}
