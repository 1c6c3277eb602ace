import { bytesOfCase, type Case, workOf } from '../../case.ts';
import type { CheckerProfile } from '../../checker.ts';
import { BackendStopped, UsageError } from '../../errors.ts';
import { cached } from '../../helpers.ts';
import type { OpSpec } from '../../op-spec.ts';
import { Session } from '../../session.ts';
import type { SuiteContext } from '../../suite.ts';
import { CaseStore } from '../../trial/case-store.ts';
import { TestedKernel } from '../../trial/kernel.ts';
import { type CheckingAdapters, declinesSize, SUBGROUP_SIZES } from './adapters.ts';
import { byVariety, isAsLarge } from './pick.ts';
import { hasReadSize, type WatchedRun, watchedRun } from './watched-run.ts';

/** A step is one invocation or one round of a loop. Budgets are in steps, so that every machine checks the same. */
const FIRST_ADAPTER_STEPS = 2_000_000;
const FURTHER_ADAPTER_STEPS = 250_000;
/** Once some case has run to its end, no other may take more than this. */
const CASE_STEPS = 500_000;
/** What a case costs besides its steps: drawing it, sending it, and its reference. */
const STEPS_A_CASE = 15_000;
/** In a new process, a case is likely to need a shader compiled and warmed up too. */
const STEPS_A_FURTHER_CASE = 25_000;
const BYTES_A_STEP = 16;
const WORK_A_STEP = 64;
const MAX_BYTES = 2 ** 27;
/** How Dawn says that the default limits are too low. */
const OVER_LIMIT = /\b(limits?|exceeds?|maximum)\b/i;

/** A case on the adapter with this profile. */
export interface CheckedRun extends WatchedRun {
  readonly testCase: Case;
  readonly profile: CheckerProfile;
}

export interface CheckRequest {
  readonly spec: OpSpec;
  readonly kernel: string | undefined;
  /** The cases to pick from, given the kernel on a checking adapter. */
  casesFor(kernel: TestedKernel): Promise<readonly Case[]>;
  /** `varied` leaves out cases that are like smaller ones, `many` takes those while steps are left, `all` runs each. */
  readonly take: 'varied' | 'many' | 'all';
  /** Cases that the real adapter got wrong. They run whatever is picked. */
  readonly suspects: readonly Case[];
}

function overheadOf(testCase: Case): number {
  return STEPS_A_CASE + bytesOfCase(testCase) / BYTES_A_STEP + workOf(testCase) / WORK_A_STEP;
}

function costOf(run: CheckedRun): number {
  return run.steps + overheadOf(run.testCase);
}

/** One kernel on the checking adapters: many cases on the first, and a few of them on each other one that may differ. */
export class KernelCheck {
  readonly runs: CheckedRun[] = [];
  /** All that there were to pick from. */
  cases: readonly Case[] = [];
  /** Why the check, or a part of it, could not be made. */
  readonly gaps = new Set<string>();
  private hasStarted = false;
  private readonly adapters: CheckingAdapters;
  private readonly request: CheckRequest;
  private readonly context: SuiteContext;
  private readonly store: CaseStore;
  private readonly kernels = new Map<Session, TestedKernel | undefined>();

  private constructor(adapters: CheckingAdapters, request: CheckRequest, context: SuiteContext) {
    this.adapters = adapters;
    this.request = request;
    this.context = context;
    this.store = new CaseStore(context.seed);
  }

  static async of(adapters: CheckingAdapters, request: CheckRequest, context: SuiteContext): Promise<KernelCheck> {
    const check = await new KernelCheck(adapters, request, context).attempt(false);
    const errors = check.runs.flatMap(({ trial }) => (trial?.status === 'error' ? trial.reason : []));
    if (check.hasStarted && !errors.some((reason) => OVER_LIMIT.test(reason))) return check;
    const onDriver = await new KernelCheck(adapters, request, context).attempt(true);
    return onDriver.runs.length > 0 ? onDriver : check;
  }

  private async attempt(onDriver: boolean): Promise<this> {
    try {
      await this.runAll(onDriver);
    } catch (error) {
      if (!(error instanceof BackendStopped || error instanceof UsageError)) throw error;
      this.gaps.add(`on the checking adapter, ${error.message}`);
    }
    await this.adapters.release();
    return this;
  }

  private async runAll(onDriver: boolean): Promise<void> {
    const first = await this.firstAdapter(onDriver);
    if (first === undefined) return;
    await this.runFirst(first);
    const further = this.casesForFurther();
    const unrun = this.request.suspects.filter(({ id }) => this.runs.every(({ testCase }) => testCase.id !== id));
    for (const testCase of unrun) await this.run(first, testCase, CASE_STEPS);
    for (const testCase of this.request.suspects) if (!further.has(testCase.id)) further.set(testCase.id, testCase);

    const seen = this.runs.flatMap(({ watched }) => watched ?? []);
    const without = [...new Set(seen.flatMap(({ optionalFeatures }) => optionalFeatures))].sort();
    const sizes = seen.some(({ readsSize, usesSubgroups }) => readsSize || usesSubgroups) ? SUBGROUP_SIZES : [];
    const maxSteps = this.request.take === 'all' ? FIRST_ADAPTER_STEPS : 2 * CASE_STEPS;
    // Each is a new start of the module, which may have learnt the size from a shader and kept it.
    const profiles = sizes
      .filter((size) => size !== first.subgroupSize)
      .map((size) => ({ ...first, subgroupSize: size }));
    for (const profile of [...profiles, ...(without.length > 0 ? [{ ...first, without }] : [])]) {
      for (const testCase of further.values()) await this.run(profile, testCase, maxSteps);
    }
  }

  /** The first adapter on which the module starts and the kernel takes some case. */
  private async firstAdapter(onDriver: boolean): Promise<CheckerProfile | undefined> {
    let why = 'the kernel takes no case on the checking adapter';
    for await (const opened of this.adapters.eachSize(onDriver)) {
      if ('reason' in opened) {
        why = `the module does not start on the checking adapter: ${opened.reason}`;
        continue;
      }
      this.hasStarted = true;
      const kernel = this.kernelOn(opened.session);
      if (kernel === undefined) break;
      this.cases = await kernel.supported(await this.request.casesFor(kernel));
      if (this.cases.length > 0) return opened.profile;
      if (!(await hasReadSize(opened.session))) break;
    }
    this.gaps.add(why);
    return undefined;
  }

  private async runFirst(profile: CheckerProfile): Promise<void> {
    const { take } = this.request;
    const { varied, others } = byVariety(this.cases);
    const tooLong: Case[] = [];
    let left = FIRST_ADAPTER_STEPS;
    for (const testCase of take === 'varied' ? varied : [...varied, ...others]) {
      const isOwed = take === 'all' || this.runs.length === 0;
      const maxSteps = isOwed ? FIRST_ADAPTER_STEPS : Math.min(CASE_STEPS, left) - overheadOf(testCase);
      if (!isOwed && (maxSteps <= 0 || tooLong.some((other) => isAsLarge(testCase, other)))) continue;
      const run = await this.run(profile, testCase, Math.floor(maxSteps));
      if (run === undefined) continue;
      left -= costOf(run);
      if (run.watched?.outOfSteps) tooLong.push(testCase);
      if (run.watched === undefined) return;
    }
  }

  /** By id: the cases that first passed some barrier or loop, and then the largest, as far as the steps go. */
  private casesForFurther(): Map<string, Case> {
    const whole = this.runs.filter(({ trial }) => trial !== undefined);
    const passed = new Set<string>();
    const opening = whole.filter(({ watched }) => {
      const before = passed.size;
      for (const [place, isPassed] of watched?.places ?? []) if (isPassed) passed.add(place);
      return passed.size > before;
    });
    const picked = new Map<string, Case>();
    let left = this.request.take === 'all' ? Infinity : FURTHER_ADAPTER_STEPS;
    for (const run of new Set([...opening.reverse(), ...whole.toReversed()])) {
      const cost = costOf(run) + STEPS_A_FURTHER_CASE;
      if (cost > left) continue;
      left -= cost;
      picked.set(run.testCase.id, run.testCase);
    }
    const [smallest] = this.runs;
    if (picked.size === 0 && smallest && !smallest.gap) picked.set(smallest.testCase.id, smallest.testCase);
    return picked;
  }

  private kernelOn(session: Session): TestedKernel | undefined {
    const { spec, kernel } = this.request;
    return cached(this.kernels, session, () =>
      TestedKernel.allOf(session, spec).find(({ info }) => info.name === kernel),
    );
  }

  /** Nothing if the module declines the case or the adapter. */
  private async run(profile: CheckerProfile, testCase: Case, maxSteps: number): Promise<CheckedRun | undefined> {
    const { adapters, context } = this;
    if (context.signal?.aborted || bytesOfCase(testCase) > MAX_BYTES) return undefined;
    const session = await adapters.open(profile);
    if (!(session instanceof Session)) {
      if (!declinesSize(session) && profile.without === undefined)
        this.gaps.add(`the module does not start at subgroup size ${profile.subgroupSize}: ${session.reason}`);
      return undefined;
    }
    const kernel = this.kernelOn(session);
    const [support] = (await kernel?.ask([testCase])) ?? [];
    if (kernel === undefined || 'reason' in support) return undefined;
    context.progress?.(`${kernel.backend} checking for races ${testCase.id}`);
    const settings = { maxSteps };
    const once = (): Promise<WatchedRun> => watchedRun(kernel, this.store.get(testCase), support.precision, settings);
    let outcome = await once();
    if ((outcome.trial?.symptom !== undefined || outcome.faults.length > 0) && this.isFirstFailureSinceCut(session)) {
      await session.close();
      outcome = await once();
    }
    if (outcome.trial === undefined) adapters.interrupted.add(session);
    if (outcome.gap !== undefined) this.gaps.add(outcome.gap);
    const run = { ...outcome, testCase, profile };
    this.runs.push(run);
    return run;
  }

  /** Such a failure must show again on a new device. Once a kernel has failed so, its other failures are believed. */
  private isFirstFailureSinceCut(session: Session): boolean {
    const hasFailed = this.runs.some(({ trial, faults }) => trial?.symptom !== undefined || faults.length > 0);
    return !hasFailed && this.adapters.interrupted.delete(session);
  }
}
