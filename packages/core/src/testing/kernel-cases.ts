import type { Case } from '@opdiff/harness/case';
import { describeGaps, describeIdleConventions, whyUnchecked } from '@opdiff/harness/plan/coverage';
import { Plan } from '@opdiff/harness/plan/plan';
import type { Finding, Result } from '@opdiff/harness/report';
import { LaneRun } from '@opdiff/harness/run/lane-run';
import type { OpSuiteOptions } from '@opdiff/harness/run/options';
import { inShard, type SuiteContext } from '@opdiff/harness/suite';
import { CaseStore } from '@opdiff/harness/trial/case-store';
import type { Lane } from '@opdiff/harness/trial/lane';
import { findingFacts, findingTitle } from '@opdiff/reports/words';

/** What came of one test. A failure's text tells its whole finding. */
export type Verdict =
  | { readonly status: 'pass' }
  | { readonly status: 'skip'; readonly text: string }
  | { readonly status: 'fail'; readonly reason: string; readonly text: string; readonly repeat: string | undefined };

export interface CaseTest {
  readonly title: string;
  run(): Promise<Verdict>;
}

export function skippedTest(title: string, text: string): CaseTest {
  return { title, run: async () => ({ status: 'skip', text }) };
}

function uncheckedVerdict(reasons: readonly string[]): Verdict | undefined {
  const text = reasons.join('\n');
  return text === '' ? undefined : { status: 'fail', reason: text, text: `unchecked: ${text}`, repeat: undefined };
}

function describeFailure(reason: string, finding: Finding | undefined): string {
  if (finding === undefined) return reason;
  const facts = findingFacts(finding).map(([label, text]) => `  ${label.padEnd(12)} ${text}`);
  return [reason, '', findingTitle(finding), ...facts].join('\n');
}

/** The cases of one kernel, each of which runs only when it is asked for. */
class KernelCases {
  private readonly cases: readonly Case[];
  private readonly store: CaseStore;
  private readonly laneRun: LaneRun;
  private readonly findings: Finding[] = [];
  private readonly results = new Map<number, Result>();
  private explaining: Promise<void> | undefined;

  constructor(lane: Lane, cases: readonly Case[], context: SuiteContext, options: OpSuiteOptions) {
    this.cases = cases;
    this.store = new CaseStore(context.seed);
    this.laneRun = new LaneRun(lane, { ...context, findings: this.findings }, options, this.store);
  }

  async verdictOn(index: number): Promise<Verdict> {
    const result = await this.resultOf(index);
    if (result.status === 'pass') return { status: 'pass' };
    if (result.status === 'skip') return { status: 'skip', text: result.reason ?? '' };
    this.explaining ??= this.explain();
    await this.explaining;
    const finding = this.findings.find(({ cases }) => cases.includes(result.case));
    const { reason = '' } = result;
    return { status: 'fail', reason, text: describeFailure(reason, finding), repeat: finding?.repeat ?? result.repeat };
  }

  /** Only once all of the plan's cases have run, and no filter has left any out. */
  uncheckedUnder(plan: Plan): Verdict | undefined {
    const isWhole = this.results.size === plan.units.flat().length && !this.laneRun.givenUp;
    return isWhole ? uncheckedVerdict(whyUnchecked(plan, this.laneRun.judged)) : undefined;
  }

  private async resultOf(index: number): Promise<Result> {
    const known = this.results.get(index);
    if (known !== undefined) return known;
    const { result } = await this.laneRun.run(this.store.get(this.cases[index]), [index]);
    this.results.set(index, result);
    return result;
  }

  /** A diagnosis rests on which cases fail and which pass, so the first failure runs the kernel's other cases too. */
  private async explain(): Promise<void> {
    for (const index of this.cases.keys()) await this.resultOf(index);
    await this.laneRun.conclude();
  }
}

/** With the plan, the last test also fails if the kernel has gone unchecked. */
function testsOf(
  lane: Lane,
  cases: readonly Case[],
  context: SuiteContext,
  options: OpSuiteOptions,
  plan?: Plan,
): CaseTest[] {
  let kernel: KernelCases | undefined;
  return cases.map(({ id }, index) => ({
    title: id,
    async run() {
      kernel ??= new KernelCases(lane, cases, context, options);
      const verdict = await kernel.verdictOn(index);
      if (index < cases.length - 1) return verdict;
      const unchecked = plan && verdict.status !== 'fail' ? kernel.uncheckedUnder(plan) : undefined;
      // It holds inputs and outputs, which would add up over the ops.
      kernel = undefined;
      return unchecked ?? verdict;
    },
  }));
}

/** A test for each case that `opdiff run` would give this kernel. `step` is the op's place, which turns the shards. */
export async function planTests(
  lane: Lane,
  step: number,
  context: SuiteContext,
  options: OpSuiteOptions,
): Promise<CaseTest[]> {
  const { seed, level, shard } = context;
  const idle = describeIdleConventions(lane);
  // Test runners hide the reasons of skips.
  if (idle !== undefined) process.stderr.write(`NOTE ${lane.spec.name} on ${lane.backend}: ${idle}\n`);
  if (options.cases !== undefined) {
    const named = options.cases.filter(({ spec }, index) => spec === lane.spec && inShard(index, shard));
    return testsOf(lane, named, context, options);
  }
  const plan = await Plan.of(lane, { seed, level, randomCases: options.randomCases });
  const planned = plan.units.filter((_, unit) => inShard(step + unit, shard)).flat();
  const gaps = describeGaps(plan);
  const skips = [
    ...plan.unsupported.map(({ testCase, reason }) => skippedTest(testCase.id, reason)),
    ...(gaps === undefined ? [] : [skippedTest('not covered', gaps)]),
  ];
  const refusal = plan.units.flat().length === 0 ? uncheckedVerdict(whyUnchecked(plan, [])) : undefined;
  const tests = refusal
    ? [{ title: 'is checked', run: async () => refusal }]
    : testsOf(lane, planned, context, options, plan);
  return [...tests, ...(inShard(step, shard) ? skips : [])];
}
