import { type Case, elementsOf, workOf } from '../case.ts';
import type { Support } from '../device.ts';
import { excerptOf } from '../diagnose/excerpt.ts';
import { costOf, groupFailures, type Observation } from '../diagnose/group.ts';
import type { Rerun } from '../diagnose/reproduce.ts';
import { BackendStopped } from '../errors.ts';
import type { CasePlan } from '../plan/plan.ts';
import { isFullPrecision, type Precision } from '../precision.ts';
import { Recorder } from '../recorder.ts';
import type { Note, Result } from '../report.ts';
import type { SuiteContext } from '../suite.ts';
import type { CaseStore } from '../trial/case-store.ts';
import type { DrawnCase } from '../trial/draw.ts';
import { allowedShare } from '../trial/judge.ts';
import type { TestedKernel } from '../trial/kernel.ts';
import type { Lookahead } from '../trial/lookahead.ts';
import { symptomsOf } from '../trial/symptoms.ts';
import { runTrial, type Symptom, type TrialResult } from '../trial/trial.ts';
import type { TrialOptions } from '../trial/trial-rules.ts';
import type { OpSuiteOptions } from './options.ts';

/** How much of an op's patience each kind of error uses up, when they come in a row. A throw costs no time. */
const ERROR_WEIGHTS: Partial<Record<Symptom, number>> = { crashed: 3, hung: 5 };
const PATIENCE = 15;
const WIDE_SHARE = 0.1;
/** Outputs are kept for diagnosis from the first few failures, and where they are small, up to a total. */
const ALWAYS_KEPT_FAILURES = 3;
const MAX_BYTES_KEPT_A_CASE = 2 ** 17;
const MAX_BYTES_KEPT = 2 ** 23;

/** There is no trial if the kernel cannot run the case. */
export interface CaseRun {
  readonly result: Result;
  readonly trial?: TrialResult;
}

/** One kernel's way through its cases: results as they come, and findings at the end. */
export class KernelRun {
  readonly kernel: TestedKernel;
  readonly trialOptions: TrialOptions;
  private readonly context: SuiteContext;
  private readonly options: OpSuiteOptions;
  private readonly store: CaseStore;
  private readonly recorder: Recorder;
  private readonly observations: Observation[] = [];
  /** The passes that the declared precision would have let be far off. */
  private readonly loose: string[] = [];
  /** The cases that went to `onPlanned`. */
  private readonly handedOver: Case[] = [];
  private failures = 0;
  private bytesKept = 0;
  private afterLastError = 0;
  private errorsInARow: Symptom[] = [];

  constructor(kernel: TestedKernel, context: SuiteContext, options: OpSuiteOptions, store: CaseStore) {
    this.kernel = kernel;
    this.context = context;
    this.options = options;
    this.store = store;
    this.trialOptions = { timeoutMs: context.timeoutMs, deterministic: options.deterministic };
    const flags = { backend: kernel.session.backend.source, kernel: kernel.info.name };
    this.recorder = new Recorder(context, { suite: 'op', backend: kernel.backend, kernel: kernel.info.name, flags });
  }

  /** How many of the latest cases ran to their end, right or wrong. */
  get casesSinceError(): number {
    return this.observations.length - this.afterLastError;
  }

  /** The cases that got a verdict, or are to get one elsewhere. */
  get judged(): Case[] {
    if (this.options.onPlanned) return this.handedOver;
    return this.observations.filter(({ result }) => result.status !== 'skip').map(({ testCase }) => testCase);
  }

  get givenUp(): boolean {
    if (this.options.expectsErrors?.(this.kernel.backend, this.kernel.spec.name)) return false;
    return this.errorsInARow.reduce((total, symptom) => total + (ERROR_WEIGHTS[symptom] ?? 0), 0) >= PATIENCE;
  }

  /** The cases that this run gives its kernel, or would give the same kernel with another declaration. */
  async plan(kernel = this.kernel): Promise<CasePlan> {
    const { seed, level } = this.context;
    const { randomCases, maxWork } = this.options;
    // Planning and diagnosis load fast-check, which a named case that passes never needs.
    const planning = await import('../plan/plan.ts');
    return planning.CasePlan.of(kernel, { seed, level, randomCases, maxWork });
  }

  skip(testCase: Case, order: number[], reason: string): Result {
    return this.report(testCase, order, { status: 'skip', reason });
  }

  note(kind: Note['kind'], text: string): void {
    this.recorder.note(kind, this.kernel.spec.name, text);
  }

  /** Reports a skip if the kernel cannot run the case, which then need not be drawn. */
  async skipIfUnable(testCase: Case, order: number[]): Promise<Result | undefined> {
    const support = await this.supportFor(testCase);
    return 'reason' in support ? this.skip(testCase, order, support.reason) : undefined;
  }

  /** Gives a supported case to `onPlanned`. False if there is none, and the case is to run. */
  handOver(testCase: Case, order: number[]): boolean {
    const { kernel, options } = this;
    if (options.onPlanned === undefined) return false;
    this.handedOver.push(testCase);
    options.onPlanned({ kernel, testCase, precision: kernel.knownPrecision(testCase) as Precision, order });
    return true;
  }

  /** Runs a case for the report. */
  async run(drawn: DrawnCase, order: number[], ahead?: Lookahead): Promise<CaseRun> {
    const support = await this.supportFor(drawn);
    if ('reason' in support) return { result: this.skip(drawn, order, support.reason) };
    this.context.progress?.(`${this.kernel.backend} ${drawn.id}`);
    const trial = await this.trial(this.kernel, drawn, support.precision, ahead);
    const ratio = trial.judgement?.ratio;
    const result = this.report(drawn, order, {
      status: trial.status,
      reason: trial.reason,
      ...symptomsOf(trial),
      ratio: Number.isFinite(ratio) && trial.status !== 'skip' ? ratio : undefined,
      repeat: trial.symptom && this.repeatCommand([drawn]),
      precision: isFullPrecision(support.precision) ? undefined : support.precision,
    });
    if (trial.status === 'pass' && result.precision && allowedShare(trial.judgement) > WIDE_SHARE)
      this.loose.push(drawn.id);
    this.observe(drawn, result, trial, support.precision);
    this.options.onTrial?.(result, { drawn, trial });
    return { result, trial };
  }

  /** Groups, shrinks and diagnoses the failures. */
  async conclude(): Promise<void> {
    const { context, observations, kernel } = this;
    if (this.givenUp) this.note('given up', this.givenUpReason());
    const unstable = observations.filter((observation) => observation.unstable);
    if (unstable.length > 0) {
      const count = `${unstable.length} of ${observations.length} cases`;
      this.note('not deterministic', `${count} gave different bits on a repeat, such as ${unstable[0].testCase.id}`);
    }
    if (this.loose.length > 0) {
      const count = `${this.loose.length} of ${observations.length} cases`;
      this.note(
        'wide radius',
        `the declared precision lets results be more than 10% off in ${count}, such as ${this.loose[0]}`,
      );
    }
    for (const group of groupFailures(observations, (testCase) => this.store.get(testCase), !kernel.standIn)) {
      if (context.signal?.aborted) return;
      context.progress?.(`${kernel.backend} shrinking ${group.members[0].testCase.id}`);
      const { explain } = await import('../diagnose/explain.ts');
      const { finding, rerun, needsHistory } = await explain(group, {
        kernel,
        observations,
        rerun: (testCase, as = kernel) => this.rerun(testCase, as),
        isWholeOp: (this.options.cases ?? this.options.calls) === undefined,
        isRecorded: this.options.recording !== undefined,
        planOf: async (as) => (await this.plan(as)).units.flat(),
        repeatCommand: (cases) => this.repeatCommand(cases),
      });
      if (context.signal?.aborted) return;
      for (const member of group.members) {
        const isMatched = group.roundings !== undefined || (group.reproduced?.has(member) ?? true);
        member.result.smallest = finding.smallest;
        if (isMatched) member.result.diagnosis = finding.diagnosis;
        if (needsHistory) member.result.repeat = finding.repeat;
      }
      this.recorder.finding(finding);
      if (rerun !== undefined) await this.options.onFinding?.(finding, rerun);
    }
  }

  private async supportFor(testCase: Case): Promise<Support> {
    return this.givenUp ? { reason: this.givenUpReason() } : (await this.kernel.ask([testCase]))[0];
  }

  private givenUpReason(): string {
    return `given up after ${this.errorsInARow.length} cases in a row that ${[...new Set(this.errorsInARow)].join(' or ')}`;
  }

  private async rerun(testCase: Case, kernel: TestedKernel): Promise<Rerun | undefined> {
    if (this.context.signal?.aborted) return undefined;
    const [support] = await kernel.ask([testCase]).catch((error): Support[] => {
      // That must not cost the finding, which makes the run red anyway.
      if (error instanceof BackendStopped) return [{ reason: error.message }];
      throw error;
    });
    if ('reason' in support) return undefined;
    const drawn = this.store.get(testCase);
    return { drawn, trial: await this.trial(kernel, drawn, support.precision) };
  }

  private trial(kernel: TestedKernel, drawn: DrawnCase, precision: Precision, ahead?: Lookahead): Promise<TrialResult> {
    const { recording } = this.options;
    return recording?.trial(kernel, drawn, precision) ?? runTrial(kernel, drawn, precision, this.trialOptions, ahead);
  }

  private report(testCase: Case, order: number[], verdict: Partial<Result> & Pick<Result, 'status'>): Result {
    const { spec, id } = testCase;
    return this.recorder.result(order, { name: spec.name, case: id, ...verdict, size: elementsOf(testCase) });
  }

  private observe(drawn: DrawnCase, result: Result, trial: TrialResult, precision: Precision): void {
    const testCase = { spec: drawn.spec, params: drawn.params, id: drawn.id };
    if (trial.status === 'error' && trial.symptom !== 'threw') this.errorsInARow.push(trial.symptom);
    else this.errorsInARow = [];
    if (trial.status === 'error') this.afterLastError = this.observations.length + 1;
    const outputs = Object.values(trial.judgement?.outputs ?? {});
    const bytes = outputs.reduce((total, { data }) => total + data.byteLength, 0);
    const isEarlyFailure = trial.status === 'fail' && this.failures++ < ALWAYS_KEPT_FAILURES && bytes <= MAX_BYTES_KEPT;
    const keeps = isEarlyFailure || (bytes <= MAX_BYTES_KEPT_A_CASE && this.bytesKept < MAX_BYTES_KEPT);
    if (keeps && !isEarlyFailure) this.bytesKept += bytes;
    this.observations.push({
      testCase,
      result,
      position: this.observations.length,
      cost: trial.judgement ? costOf(drawn) : workOf(drawn),
      previous: this.observations.at(-1)?.testCase.params,
      symptom: trial.symptom,
      unstable: trial.status !== 'error' && trial.unstable,
      evidence:
        keeps && trial.judgement
          ? { outputs: trial.judgement.outputs, arithmetic: trial.arithmetic, precision }
          : undefined,
      excerpt: trial.status === 'fail' && trial.judgement.wrong > 0 ? excerptOf(trial.judgement) : undefined,
    });
  }

  private repeatCommand(cases: readonly Case[]): string {
    if (this.options.recording) return this.options.recording.repeatCommand(cases);
    return this.recorder.repeat({ deterministic: this.options.deterministic, case: cases.map(({ id }) => id) });
  }
}
