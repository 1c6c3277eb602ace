import { type Case, elementsOf } from '../../case.ts';
import { NOT_SANITIZED } from '../../checker.ts';
import { isFailure, Recorder } from '../../recorder.ts';
import type { Finding, Result } from '../../report.ts';
import type { SuiteContext } from '../../suite.ts';
import type { KernelCheck } from './kernel-check.ts';
import { type CaseFailure, type CaseVerdict, causesOf, gapOf, notesOf, verdictsOf } from './verdicts.ts';

/** After all of a kernel's other results. */
const LAST = 2 ** 30;

/** The kernel that a check is of. */
export interface CheckedKernel {
  readonly op: string;
  readonly backend: string;
  readonly kernel: string | undefined;
  /** What follows `--backend`. */
  readonly source: string;
  /** Its op's place in the run, its backend's, and its own among the backend's kernels. */
  readonly order: readonly number[];
}

/** Works a check into a kernel's results and findings. A case keeps one result, which fails if either adapter fails it. */
export class CheckRecord {
  private readonly context: SuiteContext;
  private readonly tested: CheckedKernel;
  private readonly recorder: Recorder;
  private readonly results: Map<string, Result>;

  constructor(context: SuiteContext, tested: CheckedKernel) {
    const { backend, kernel, source } = tested;
    this.context = context;
    this.tested = tested;
    // The built-in backend is checked only on request.
    const flags = { backend: source, kernel, sanitize: source === 'webgpu' };
    this.recorder = new Recorder(context, { suite: 'op', backend, kernel, flags });
    this.results = new Map(context.results.filter((each) => this.isOwn(each)).map((each) => [each.case, each]));
  }

  /** The real adapter's results. */
  get real(): Result[] {
    return [...this.results.values()];
  }

  /** The real adapter's findings of wrong values. */
  get findings(): Finding[] {
    return this.context.findings.filter((finding) => this.isOwn(finding) && finding.status === 'fail');
  }

  /** Every shard makes the whole check, and records the cases that it `owns`. One of them `owns` no case in particular. */
  add(check: KernelCheck, hasRealRun: boolean, owns: (testCase?: Case) => boolean): CaseVerdict[] {
    const { op, order } = this.tested;
    const verdicts = verdictsOf(check, hasRealRun);
    const gap = gapOf(check, verdicts);
    for (const { testCase, sizes, ratio, failure } of verdicts.filter((verdict) => owns(verdict.testCase))) {
      if (hasRealRun && !failure && !this.results.has(testCase.id)) continue;
      const result = this.resultOf(testCase, check);
      result.sanitized = sizes;
      if (!hasRealRun && !failure) Object.assign(result, { status: 'pass', reason: undefined, ratio });
    }
    for (const testCase of hasRealRun ? [] : check.cases.filter(owns)) {
      const result = this.resultOf(testCase, check);
      if (result.status === 'skip')
        result.reason = 'no real adapter ran, and the checking adapter takes only small cases';
    }
    for (const cause of causesOf(verdicts)) {
      const own = cause.filter(({ testCase }) => owns(testCase));
      if (own.length > 0) this.addCause(own, check);
    }
    for (const [kind, text] of notesOf(check)) this.recorder.note(kind, op, text);
    if (gap === undefined) return verdicts;
    const reason = `${NOT_SANITIZED}${verdicts.length > 0 ? ' in full' : ''}: ${gap}`;
    this.recorder.note('not covered', op, reason);
    if (owns()) this.recorder.result([...order, LAST + 1], { name: op, case: op, status: 'skip', reason });
    return verdicts;
  }

  private isOwn({ suite, name, backend, kernel }: Result | Finding): boolean {
    const { tested } = this;
    return suite === 'op' && name === tested.op && backend === tested.backend && kernel === tested.kernel;
  }

  private resultOf(testCase: Case, { cases }: KernelCheck): Result {
    const { op: name, order } = this.tested;
    const place = [...order, LAST, cases.indexOf(testCase)];
    const { id } = testCase;
    const result =
      this.results.get(id) ??
      this.recorder.result(place, { name, case: id, status: 'skip', size: elementsOf(testCase) });
    this.results.set(id, result);
    return result;
  }

  private addCause(cause: readonly CaseVerdict[], check: KernelCheck): void {
    const ids = cause.map(({ testCase }) => testCase.id);
    const { status, fault, reason, diagnosis } = cause[0].failure as CaseFailure;
    const shown = this.findings.filter(({ cases }) => cases.some((id) => ids.includes(id)));
    if (shown.length > 0 && fault !== 'race' && fault !== 'subgroup size') {
      // The real adapter shows this bug too, with its smallest case. What it lacks is the line.
      if (fault !== undefined) for (const finding of shown) this.addLine(finding, cause);
      if (fault === undefined) return;
      for (const { testCase, failure } of cause) {
        if (isFailure(this.resultOf(testCase, check))) continue;
        this.fail(testCase, failure as CaseFailure, check).smallest = shown[0].smallest;
        shown[0].cases.push(testCase.id);
      }
      return;
    }
    const members = new Set(cause.map(({ testCase, failure }) => this.fail(testCase, failure as CaseFailure, check)));
    const [{ suite, name, backend, kernel, case: smallest, repeat = '' }] = members;
    for (const finding of shown) {
      this.context.findings.splice(this.context.findings.indexOf(finding), 1);
      for (const id of finding.cases) members.add(this.results.get(id) as Result);
    }
    const told = fault === 'race' && shown.length > 0 ? `${diagnosis}. The real adapter gets it wrong too` : diagnosis;
    for (const member of members) Object.assign(member, { smallest, diagnosis: told });
    const cases = this.real.filter((result) => members.has(result)).map((result) => result.case);
    const total = this.real.filter((result) => result.status !== 'skip').length;
    const finding = { suite, name, backend, kernel, status, cases, total, smallest, reason, repeat };
    this.recorder.finding({ ...finding, diagnosis: told, fault, savedAs: shown[0]?.savedAs });
  }

  private addLine(finding: Finding, cause: readonly CaseVerdict[]): void {
    const shared = cause.filter(({ testCase }) => finding.cases.includes(testCase.id));
    finding.reason += `; ${shared[0].failure?.reason}`;
    finding.diagnosis = [shared[0].failure?.diagnosis, finding.diagnosis].filter(Boolean).join('; ');
    for (const { testCase, failure } of shared)
      (this.results.get(testCase.id) as Result).reason += `; ${failure?.reason}`;
  }

  private fail(
    testCase: Case,
    { status, reason, symptoms, error, diagnosis }: CaseFailure,
    check: KernelCheck,
  ): Result {
    const result = this.resultOf(testCase, check);
    // The checking adapter shows it on any machine.
    const repeat = this.recorder.repeat({ adapter: undefined, driver: undefined, case: testCase.id });
    // The gate knows a failure by its symptoms, so one that the real adapter shows keeps its own.
    if (isFailure(result))
      return Object.assign(result, { reason: `${reason}; on the real adapter, ${result.reason}`, repeat });
    return Object.assign(result, { status, reason, symptoms, error, diagnosis, repeat, ratio: undefined });
  }
}
