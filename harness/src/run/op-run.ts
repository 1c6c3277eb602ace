import type { Case } from '../case.ts';
import type { OpSpec } from '../op-spec.ts';
import {
  describeGaps,
  describeIdleConventions,
  describeUnrunValues,
  NO_EVIDENCE,
  whyUnchecked,
} from '../plan/coverage.ts';
import type { CasePlan } from '../plan/plan.ts';
import { Recorder } from '../recorder.ts';
import type { Shard } from '../report.ts';
import type { Session } from '../session.ts';
import { inShard, type SuiteContext } from '../suite.ts';
import { CaseStore } from '../trial/case-store.ts';
import { TestedKernel } from '../trial/kernel.ts';
import { Lookahead } from '../trial/lookahead.ts';
import { Comparison } from './against.ts';
import { reportGaps } from './call-gaps.ts';
import type { CallPlan } from './call-plan.ts';
import { type CaseRun, KernelRun } from './kernel-run.ts';
import type { OpSuiteOptions } from './options.ts';
import { isPicked } from './pick-kernel.ts';

const FUZZ_BATCH = 16;

/** A kernel that runs its own cases. */
interface Runner {
  readonly run: KernelRun;
  readonly comparison: Comparison | undefined;
  /** Where its results stand among the other kernels'. */
  readonly rank: readonly number[];
}

interface Turn {
  readonly testCase: Case;
  readonly position: number[];
}

/** The part of a plan that falls to this shard. */
function turnsOf({ units }: Pick<CasePlan, 'units'>, step: number, shard: Shard | undefined): Turn[] {
  return units.flatMap((cases, unit) =>
    inShard(step + unit, shard) ? cases.map((testCase, index) => ({ testCase, position: [unit, index] })) : [],
  );
}

/** One op on every backend. */
export class OpRun {
  private readonly spec: OpSpec;
  private readonly context: SuiteContext;
  private readonly store: CaseStore;
  private readonly runners: Runner[];
  private readonly peer: KernelRun | undefined;

  constructor(spec: OpSpec, context: SuiteContext, options: OpSuiteOptions, store = new CaseStore(context.seed)) {
    this.spec = spec;
    this.context = context;
    this.store = store;
    const runsOf = (session: Session): KernelRun[] =>
      TestedKernel.allOf(session, spec).map((kernel) => new KernelRun(kernel, context, options, this.store));
    const peer = options.against && runsOf(options.against)[0];
    const peerRuns = new Map<string, CaseRun>();
    const pickedRunsOf = (session: Session): KernelRun[] =>
      runsOf(session).filter((run) => isPicked(run.kernel, options));
    this.peer = peer;
    this.runners = context.sessions.flatMap((session, backendRank) =>
      (session === options.against ? [] : pickedRunsOf(session)).map((run, kernelRank) => ({
        run,
        comparison: peer && new Comparison(run, peer, peerRuns),
        rank: [backendRank, kernelRank],
      })),
    );
  }

  /** Each kernel's own plan. `step` places the op in the report, and turns the shards so that they come out even. */
  async runPlans(step: number, fuzzMs: number): Promise<void> {
    const { shard } = this.context;
    if (inShard(step, shard)) this.skipBackendsWithoutKernel(step, this.spec.name);
    const plans = new Map<Runner, CasePlan>();
    await this.forEachRunner(async (runner) => {
      const plan = await runner.run.plan();
      plans.set(runner, plan);
      this.store.expect(turnsOf(plan, step, shard).map(({ testCase }) => testCase));
    });
    await this.forEachRunner(async (runner) => {
      const plan = plans.get(runner) as CasePlan;
      await this.runTurns(runner, turnsOf(plan, step, shard), step);
      if (inShard(step, shard)) this.reportUnsupported(runner, plan, step);
    });
    if (fuzzMs > 0) await this.fuzz(plans, step, performance.now() + fuzzMs);
    await this.forEachRunner(async (runner) => {
      const plan = plans.get(runner) as CasePlan;
      // A kernel that was given up has failed, and that is the reason why its other cases did not run.
      if (runner.run.givenUp) return;
      for (const text of whyUnchecked(plan, runner.run.judged, shard)) runner.run.note('unchecked', text);
    });
  }

  /** The calls that a model makes of this op, on each kernel that takes them. */
  async runCalls(step: number, calls: CallPlan): Promise<void> {
    const { context, spec } = this;
    const { sessions, checkedOnly = [], shard } = context;
    const plans = new Map<Runner, Turn[]>();
    await this.forEachRunner(async (runner) => {
      const units = (await calls.casesOf(runner.run.kernel)).map((testCase) => [testCase]);
      const turns = turnsOf({ units }, step, shard);
      if (units.length > 0) plans.set(runner, turns);
      this.store.expect(turns.map(({ testCase }) => testCase));
    });
    await this.forEachRunner(async (runner) => {
      const turns = plans.get(runner);
      if (turns === undefined) return;
      await this.runTurns(runner, turns, step);
      if (runner.run.judged.length === 0) runner.run.note('unchecked', NO_EVIDENCE);
    });
    if (!inShard(step, shard)) return;
    this.skipBackendsWithoutKernel(step, spec.name, []);
    for (const [rank, session] of [...sessions, ...checkedOnly].entries()) {
      if (session !== this.peer?.kernel.session) await reportGaps(context, calls, session, spec, [step, rank]);
    }
  }

  /** One case that the user named, on every kernel. */
  async runCase(testCase: Case, step: number): Promise<void> {
    this.skipBackendsWithoutKernel(step, testCase.id);
    this.store.expect(this.runners.map(() => testCase));
    await this.forEachRunner((runner) => this.runOn(runner, testCase, step, [0, 0]));
  }

  async conclude(): Promise<void> {
    await this.forEachRunner(async ({ run, comparison }) => {
      const idle = describeIdleConventions(run.kernel);
      if (idle !== undefined) run.note('not covered', idle);
      comparison?.conclude();
      await run.conclude();
    });
    await this.peer?.conclude();
  }

  private async runTurns(runner: Runner, turns: readonly Turn[], step: number): Promise<void> {
    const cases = turns.map(({ testCase }) => testCase);
    const { run } = runner;
    const ahead = new Lookahead(run.kernel, this.store, cases, run.trialOptions);
    for (const [turn, { testCase, position }] of turns.entries()) {
      // A kernel earns its place in the queue, so one that always throws or hangs is given one case at a time.
      if (!this.context.signal?.aborted) ahead.beginTurn(turn, run.casesSinceError);
      await this.runOn(runner, testCase, step, position, ahead);
      await ahead.endTurn();
    }
  }

  /** Batches of further random cases, until the deadline or until no plan has more. */
  private async fuzz(plans: ReadonlyMap<Runner, CasePlan>, step: number, deadline: number): Promise<void> {
    const { shard, signal } = this.context;
    const unspent = new Map(plans);
    const inTime = (): boolean => performance.now() < deadline && !signal?.aborted;
    for (let batch = 1; inTime() && unspent.size > 0; batch++) {
      await this.forEachRunner(async (runner) => {
        const plan = runner.run.givenUp ? undefined : unspent.get(runner);
        const cases = (await plan?.drawMore(FUZZ_BATCH, 'full')) ?? [];
        if (plan === undefined || cases.length === 0) return void unspent.delete(runner);
        for (const [index, testCase] of cases.entries()) {
          if (!inTime() || !inShard(index, shard)) continue;
          this.store.expect([testCase]);
          await this.runOn(runner, testCase, step, [plan.units.length + batch, index]);
        }
      });
    }
  }

  /** Backends work side by side, and one backend's kernels in turn. A peer serves one backend at a time. */
  private async forEachRunner(work: (runner: Runner) => Promise<void>): Promise<void> {
    const { sessions, signal } = this.context;
    const queues = this.peer
      ? [this.runners]
      : sessions.map((session) => this.runners.filter(({ run }) => run.kernel.session === session));
    const workThrough = async (queue: readonly Runner[]): Promise<void> => {
      for (const runner of queue) if (!signal?.aborted) await work(runner);
    };
    await Promise.all(queues.map((queue) => this.store.asWorker(() => workThrough(queue))));
  }

  private async runOn(
    { run, comparison, rank }: Runner,
    testCase: Case,
    step: number,
    position: number[],
    ahead?: Lookahead,
  ): Promise<void> {
    if (this.context.signal?.aborted) return this.store.forget(testCase);
    const order = [step, ...rank, ...position];
    if ((await run.skipIfUnable(testCase, order)) || run.handOver(testCase, order)) return this.store.forget(testCase);
    await this.store.take(testCase, async (drawn) => {
      const ours = await run.run(drawn, order, ahead);
      await comparison?.compare(drawn, ours, [step, this.context.sessions.length, ...rank, ...position]);
    });
  }

  private reportUnsupported({ run, rank }: Runner, plan: CasePlan, step: number): void {
    for (const [index, { testCase, reason }] of plan.unsupported.entries()) {
      run.skip(testCase, [step, ...rank, plan.units.length, index], reason);
    }
    for (const text of [describeGaps(plan) ?? [], describeUnrunValues(plan)].flat()) run.note('not covered', text);
    const lack = plan.unsupported.find(({ absent }) => absent);
    if (lack !== undefined) run.note('absent', lack.reason);
  }

  private skipBackendsWithoutKernel(step: number, id: string, sessions = this.context.sessions): void {
    const { absent } = this.context;
    const reasons = [
      ...sessions.map((session) => ({
        backend: session.info.name,
        reason:
          TestedKernel.allOf(session, this.spec).length > 0 ? undefined : TestedKernel.whyNone(session, this.spec),
      })),
      ...absent.map(({ name, absent: why }) => ({ backend: name, reason: `backend absent: ${why}` })),
    ];
    for (const [rank, { backend, reason }] of reasons.entries()) {
      if (reason === undefined) continue;
      const recorder = new Recorder(this.context, { suite: 'op', backend });
      recorder.result([step, rank], { name: this.spec.name, case: id, status: 'skip', reason });
    }
  }
}
