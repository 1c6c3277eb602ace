import type { Case } from '@opdiff/harness/case';
import { cached } from '@opdiff/harness/helpers';
import { describeGaps, describeIdleConventions, whyUnchecked } from '@opdiff/harness/plan/coverage';
import { CasePlan } from '@opdiff/harness/plan/plan';
import type { Finding, Result } from '@opdiff/harness/report';
import { describeGap } from '@opdiff/harness/run/call-gaps';
import { KernelRun } from '@opdiff/harness/run/kernel-run';
import type { OpSuiteOptions } from '@opdiff/harness/run/options';
import type { Session } from '@opdiff/harness/session';
import { inShard, type SuiteContext } from '@opdiff/harness/suite';
import { CaseStore } from '@opdiff/harness/trial/case-store';
import type { TestedKernel } from '@opdiff/harness/trial/kernel';
import type { RaceTest } from './race-test.ts';
import { describeFailure, type Verdict } from './verdict.ts';

export interface CaseTest {
  readonly title: string;
  run(): Promise<Verdict>;
}

interface TestOptions extends OpSuiteOptions {
  /** The kernel's test on the checking adapter, if it has one. */
  readonly races?: RaceTest;
}

export function skippedTest(title: string, text: string): CaseTest {
  return { title, run: async () => ({ status: 'skip', text }) };
}

function uncheckedVerdict(reasons: readonly string[]): Verdict | undefined {
  const text = reasons.join('\n');
  return text === '' ? undefined : { status: 'fail', reason: text, text: `unchecked: ${text}`, repeat: undefined };
}

/** The cases of one kernel, each of which runs only when it is asked for. */
class KernelCases {
  private readonly cases: readonly Case[];
  private readonly store: CaseStore;
  private readonly kernelRun: KernelRun;
  private readonly context: SuiteContext;
  private readonly races: RaceTest | undefined;
  private readonly results = new Map<number, Result>();
  /** The case whose test tells each finding. */
  private readonly tellers = new Map<Finding, string>();
  private explaining: Promise<void> | undefined;

  constructor(kernel: TestedKernel, cases: readonly Case[], context: SuiteContext, options: TestOptions) {
    this.cases = cases;
    this.context = { ...context, results: [], findings: [] };
    this.races = options.races;
    this.store = new CaseStore(context.seed);
    this.kernelRun = new KernelRun(kernel, this.context, options, this.store);
  }

  async verdictOn(index: number): Promise<Verdict> {
    const result = await this.resultOf(index);
    if (result.status === 'pass') return { status: 'pass' };
    if (result.status === 'skip') return { status: 'skip', text: result.reason ?? '' };
    this.explaining ??= this.explain();
    await this.explaining;
    const finding = this.context.findings.find(({ cases }) => cases.includes(result.case));
    const { reason = '' } = result;
    const teller = finding && cached(this.tellers, finding, () => result.case);
    // Test runners print equal errors once, so this text has nothing of its own case.
    if (teller !== undefined && teller !== result.case) {
      return { status: 'fail', reason, text: `the same bug as in the test ${teller}`, repeat: undefined };
    }
    return { status: 'fail', reason, text: describeFailure(reason, finding), repeat: finding?.repeat ?? result.repeat };
  }

  /** Only once all of the plan's cases have run, and no filter has left any out. */
  uncheckedUnder(plan: CasePlan): Verdict | undefined {
    const isWhole = this.results.size === plan.units.flat().length && !this.kernelRun.givenUp;
    return isWhole ? uncheckedVerdict(whyUnchecked(plan, this.kernelRun.judged)) : undefined;
  }

  private async resultOf(index: number): Promise<Result> {
    const known = this.results.get(index);
    if (known !== undefined) return known;
    const { result } = await this.kernelRun.run(this.store.get(this.cases[index]), [index]);
    this.results.set(index, result);
    return result;
  }

  /** A diagnosis rests on which cases fail and which pass, so the first failure runs the kernel's other cases too. */
  private async explain(): Promise<void> {
    for (const index of this.cases.keys()) await this.resultOf(index);
    await this.kernelRun.conclude();
    await this.races?.diagnose(this.context, this.tellers);
  }
}

/** With the plan, the last test also fails if the kernel has gone unchecked. */
function testsOf(
  kernel: TestedKernel,
  cases: readonly Case[],
  context: SuiteContext,
  options: TestOptions,
  plan?: CasePlan,
): CaseTest[] {
  let running: KernelCases | undefined;
  return cases.map(({ id }, index) => ({
    title: id,
    async run() {
      running ??= new KernelCases(kernel, cases, context, options);
      const verdict = await running.verdictOn(index);
      if (index < cases.length - 1) return verdict;
      const unchecked = plan && verdict.status !== 'fail' ? running.uncheckedUnder(plan) : undefined;
      // It holds inputs and outputs, which would add up over the ops.
      running = undefined;
      return unchecked ?? verdict;
    },
  }));
}

/** A skip for each call of a model that is not covered, and a failure if no kernel got a case. */
export async function gapTests(session: Session, { specs, calls }: OpSuiteOptions): Promise<CaseTest[]> {
  if (calls === undefined) return [];
  const gaps = (await Promise.all(specs.map((spec) => calls.gapsOf(session, spec)))).flat();
  const notes = await calls.idleNotes(session);
  const unchecked = uncheckedVerdict(notes.filter(({ kind }) => kind === 'unchecked').map(({ text }) => text));
  return [
    ...gaps.map((gap) => skippedTest(describeGap(gap), gap.reason)),
    ...notes.flatMap(({ name, text }) => (name === undefined ? [] : skippedTest(name, text))),
    ...(unchecked ? [{ title: 'is checked', run: async () => unchecked }] : []),
  ];
}

/** A test for each case that `opdiff run` would give this kernel. `step` is the op's place, which turns the shards. */
export async function planTests(
  kernel: TestedKernel,
  step: number,
  context: SuiteContext,
  options: TestOptions,
): Promise<CaseTest[]> {
  const { seed, level, shard } = context;
  const idle = describeIdleConventions(kernel);
  // Test runners hide the reasons of skips.
  if (idle !== undefined) process.stderr.write(`NOTE ${kernel.spec.name} on ${kernel.backend}: ${idle}\n`);
  if (options.cases !== undefined) {
    const named = options.cases.filter(({ spec }, index) => spec === kernel.spec && inShard(index, shard));
    return testsOf(kernel, named, context, options);
  }
  if (options.calls !== undefined) {
    const called = await options.calls.casesOf(kernel);
    if (options.races) options.races.planned = called.map((testCase) => [testCase]);
    const own = called.filter((_, unit) => inShard(step + unit, shard));
    return testsOf(kernel, own, context, options);
  }
  const plan = await CasePlan.of(kernel, { seed, level, randomCases: options.randomCases });
  if (options.races) options.races.planned = plan.units;
  const planned = plan.units.filter((_, unit) => inShard(step + unit, shard)).flat();
  const gaps = describeGaps(plan);
  const skips = [
    ...plan.unsupported.map(({ testCase, reason }) => skippedTest(testCase.id, reason)),
    ...(gaps === undefined ? [] : [skippedTest('not covered', gaps)]),
  ];
  const refusal = plan.units.flat().length === 0 ? uncheckedVerdict(whyUnchecked(plan, [])) : undefined;
  const tests = refusal
    ? [{ title: 'is checked', run: async () => refusal }]
    : testsOf(kernel, planned, context, options, plan);
  return [...tests, ...(inShard(step, shard) ? skips : [])];
}
