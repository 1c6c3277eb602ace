import type { Case } from '../case.ts';
import type { OpSpec } from '../op-spec.ts';
import { describeGaps } from '../plan/coverage.ts';
import type { Plan } from '../plan/plan.ts';
import type { Result } from '../report.ts';
import type { Session } from '../session.ts';
import { inShard, type SuiteContext } from '../suite.ts';
import { Comparison } from './against.ts';
import { CaseStore } from './case-store.ts';
import { Lane } from './lane.ts';
import { LaneRun } from './lane-run.ts';
import type { OpSuiteOptions } from './options.ts';
import type { Trial } from './trial.ts';

const FUZZ_BATCH = 16;

/** A kernel that runs its own cases. */
interface Runner {
  readonly run: LaneRun;
  readonly comparison: Comparison | undefined;
  /** Where its results stand among the other kernels'. */
  readonly rank: readonly number[];
}

/** One op on every backend. */
export class OpRun {
  private readonly spec: OpSpec;
  private readonly context: SuiteContext;
  private readonly options: OpSuiteOptions;
  private readonly store: CaseStore;
  private readonly runners: Runner[];
  private readonly peer: LaneRun | undefined;

  constructor(spec: OpSpec, context: SuiteContext, options: OpSuiteOptions) {
    this.spec = spec;
    this.context = context;
    this.options = options;
    this.store = new CaseStore(context.seed);
    const runsOf = (session: Session): LaneRun[] =>
      Lane.allOf(session, spec).map((lane) => new LaneRun(lane, context, options, this.store));
    const peer = options.against && runsOf(options.against)[0];
    const peerRuns = new Map<string, { result: Result; trial?: Trial }>();
    this.peer = peer;
    this.runners = context.sessions.flatMap((session, backendRank) =>
      (session === options.against ? [] : runsOf(session)).map((run, kernelRank) => ({
        run,
        comparison: peer && new Comparison(run, peer, peerRuns),
        rank: [backendRank, kernelRank],
      })),
    );
  }

  /** Each kernel's own plan. `step` places the op in the report, and turns the shards so that they come out even. */
  async runPlans(step: number, fuzzMs: number): Promise<void> {
    if (inShard(step, this.context.shard)) this.skipBackendsWithoutKernel(step, this.spec.name);
    // Planning and shrinking load fast-check, which a named case that passes never needs.
    const planning = await import('../plan/plan.ts');
    const plans = new Map<Runner, Plan>();
    const { seed, level, shard, signal } = this.context;
    const { randomCases, mostWork } = this.options;
    await this.forEachRunner(async (runner) => {
      const plan = await planning.Plan.of(runner.run.lane, { seed, level, randomCases, mostWork });
      plans.set(runner, plan);
      this.store.expect(plan.units.filter((_, unit) => inShard(step + unit, shard)).flat());
    });
    await this.forEachRunner(async (runner) => {
      const plan = plans.get(runner) as Plan;
      const turns = plan.units.flatMap((cases, unit) =>
        inShard(step + unit, shard) ? cases.map((testCase, index) => ({ testCase, position: [unit, index] })) : [],
      );
      for (const [turn, { testCase, position }] of turns.entries()) {
        await this.runOn(runner, testCase, step, position, turns[turn + 1]?.testCase);
      }
      if (inShard(step, shard)) this.reportUnsupported(runner, plan, step);
    });
    if (fuzzMs === 0) return;
    const deadline = performance.now() + fuzzMs;
    const positions = new Map([...plans].map(([runner, plan]) => [runner, plan.units.length + 1]));
    const inTime = (): boolean => performance.now() < deadline && !signal?.aborted;
    while (inTime() && positions.size > 0) {
      await this.forEachRunner(async (runner) => {
        const position = positions.get(runner);
        const cases =
          position === undefined || runner.run.givenUp ? [] : await plans.get(runner)?.drawMore(FUZZ_BATCH, 'full');
        if (position === undefined || !cases?.length) return void positions.delete(runner);
        positions.set(runner, position + 1);
        for (const [index, testCase] of cases.entries()) {
          if (!inTime() || !inShard(index, shard)) continue;
          this.store.expect([testCase]);
          await this.runOn(runner, testCase, step, [position, index]);
        }
      });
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
      comparison?.conclude();
      await run.conclude();
    });
    await this.peer?.conclude();
  }

  /** Backends work side by side, and one backend's kernels in turn. A peer serves one backend at a time. */
  private async forEachRunner(work: (runner: Runner) => Promise<void>): Promise<void> {
    const { sessions, signal } = this.context;
    const queues = this.peer
      ? [this.runners]
      : sessions.map((session) => this.runners.filter(({ run }) => run.lane.session === session));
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
    next?: Case,
  ): Promise<void> {
    if (this.context.signal?.aborted) return this.store.forget(testCase);
    await this.store.take(testCase, async (drawn) => {
      const { result, trial } = await run.run(drawn, [0, step, ...rank, ...position], next);
      const peerOrder = [0, step, this.context.sessions.length, ...rank, ...position];
      if (trial !== undefined) await comparison?.compare(drawn, result, trial, peerOrder);
    });
  }

  private reportUnsupported({ run, rank }: Runner, plan: Plan, step: number): void {
    for (const [index, { testCase, reason }] of plan.unsupported.entries()) {
      run.skip(testCase, [0, step, ...rank, plan.units.length, index], reason);
    }
    const gaps = describeGaps(plan);
    if (gaps !== undefined) run.note('not covered', gaps);
  }

  private skipBackendsWithoutKernel(step: number, id: string): void {
    const { sessions, absent, results } = this.context;
    const reasons = [
      ...sessions.map((session) => ({
        backend: session.info.name,
        reason: Lane.allOf(session, this.spec).length > 0 ? undefined : 'not implemented',
      })),
      ...absent.map(({ name, absent: why }) => ({ backend: name, reason: `backend absent: ${why}` })),
    ];
    for (const [rank, { backend, reason }] of reasons.entries()) {
      if (reason === undefined) continue;
      results.push({
        suite: 'op',
        name: this.spec.name,
        case: id,
        backend,
        status: 'skip',
        reason,
        order: [0, step, rank],
      });
    }
  }
}
