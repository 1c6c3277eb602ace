import type { Case } from '../../case.ts';
import { parseCase } from '../../case-id.ts';
import type { Checker } from '../../checker.ts';
import type { Backend } from '../../device.ts';
import { Recorder } from '../../recorder.ts';
import type { Result } from '../../report.ts';
import type { Session } from '../../session.ts';
import { inShard, type SuiteContext } from '../../suite.ts';
import { TestedKernel } from '../../trial/kernel.ts';
import { counted } from '../../words.ts';
import type { OpSuiteOptions } from '../options.ts';
import { isPicked } from '../pick-kernel.ts';
import { CheckingAdapters } from './adapters.ts';
import { KernelCheck } from './kernel-check.ts';
import { CheckRecord } from './record.ts';
import type { CaseVerdict } from './verdicts.ts';

/** Of the real adapter's findings, this many get a run of their own. */
const MAX_SUSPECTS = 3;

interface Options extends Pick<OpSuiteOptions, 'specs' | 'cases' | 'calls' | 'randomCases' | 'kernel'> {
  /** The kernel's cases, where not all of them may have results yet. */
  readonly planned?: Case[][];
}

/** Checks one backend's kernels on the checking adapter, after its real adapter, if it has one, has run them. */
export class Sanitizer {
  /** The backend on its real adapter, or else on a checking one. */
  readonly session: Session;
  readonly hasRealAdapter: boolean;
  private readonly adapters: CheckingAdapters;

  private constructor(session: Session, adapters: CheckingAdapters, hasRealAdapter: boolean) {
    this.session = session;
    this.adapters = adapters;
    this.hasRealAdapter = hasRealAdapter;
  }

  static beside(session: Session, checker: Checker): Sanitizer {
    return new Sanitizer(session, new CheckingAdapters(session.backend, checker, session), true);
  }

  /** For a backend that is absent. Nothing if it does not start on a checking adapter either. */
  static async alone(backend: Backend, checker: Checker): Promise<Sanitizer | undefined> {
    const adapters = new CheckingAdapters(backend, checker);
    for await (const opened of adapters.eachSize(false)) {
      if ('session' in opened) return new Sanitizer(opened.session, adapters, false);
    }
    return undefined;
  }

  /** Checks every kernel of the run's ops. `rank` is the backend's place in the report. */
  async checkAll(context: SuiteContext, options: Options, rank: number): Promise<void> {
    const specs = options.cases ? [...new Set(options.cases.map(({ spec }) => spec))] : options.specs;
    const verdicts: CaseVerdict[] = [];
    const backend = this.session.info.name;
    const recorder = new Recorder(context, { suite: 'op', backend });
    for (const [step, spec] of specs.entries()) {
      const kernels = TestedKernel.allOf(this.session, spec);
      if (kernels.length === 0 && !this.hasRealAdapter && inShard(step, context.shard)) {
        const reason = TestedKernel.whyNone(this.session, spec);
        recorder.result([step, rank], { name: spec.name, case: spec.name, status: 'skip', reason });
      }
      for (const [index, kernel] of kernels.filter((each) => isPicked(each, options)).entries()) {
        if (context.signal?.aborted) return;
        verdicts.push(...(await this.check(kernel, [step, rank, index], context, options)));
      }
    }
    if (verdicts.length === 0) return;
    const sizes = [...new Set(verdicts.flatMap((verdict) => verdict.sizes))].sort((a, b) => a - b);
    const at = sizes.length > 1 ? `, at subgroup sizes ${sizes.join(', ')}` : '';
    recorder.note('info', undefined, `the checking adapter watched ${counted(verdicts.length, 'case')} for races${at}`);
  }

  /** Checks one kernel of `session`, and works the outcome into the context's results, findings and notes. */
  async check(kernel: TestedKernel, order: number[], context: SuiteContext, options: Options): Promise<CaseVerdict[]> {
    const { spec, backend, info, standIn } = kernel;
    const { source } = this.session.backend;
    const record = new CheckRecord(context, { op: spec.name, backend, kernel: info.name, source, order });
    const { real } = record;
    // A stand-in is made of kernels that have their own checks.
    if (standIn || options.calls?.calls(spec) === false) return [];

    const caseOf = (id: string): Case => parseCase(id, [spec]);
    const threw = new Set(real.filter(({ status }) => status === 'error').map((result) => result.case));
    const unitsOf = async (of: TestedKernel): Promise<Case[][]> =>
      options.cases ? options.cases.map((each) => (each.spec === spec ? [each] : [])) : planOf(of, context, options);
    const ran = real.filter((result) => result.status !== 'skip').map((result) => [caseOf(result.case)]);
    // What throws, crashes or hangs would do so again.
    if (threw.size > 0 && threw.size === ran.length) return [];
    // A shard has only a part of the results, and must pick from the same cases as the others.
    const isPart = (context.shard ?? options.cases) !== undefined && this.hasRealAdapter;
    let units = options.planned ?? (isPart ? await unitsOf(kernel) : ran);
    const hasRealRun = ran.length > 0 || (await kernel.supported(units.flat())).length > 0;

    const casesFor = async (checking: TestedKernel): Promise<Case[]> => {
      if (!hasRealRun) units = await unitsOf(checking);
      return units.flat().filter(({ id }) => !threw.has(id));
    };
    const suspects = record.findings.slice(0, MAX_SUSPECTS).map(({ cases }) => smallestOf(cases, real, caseOf));
    const take = options.cases ? 'all' : hasRealRun ? 'varied' : 'many';
    const check = await KernelCheck.of(this.adapters, { spec, kernel: info.name, casesFor, take, suspects }, context);
    if (context.signal?.aborted) return [];
    if (!hasRealRun && this.hasRealAdapter) {
      // The real adapter's skips already say why the kernel takes no case.
      if (check.runs.length === 0) return [];
      const recorder = new Recorder(context, { suite: 'op', backend, kernel: info.name });
      recorder.note('not covered', spec.name, 'no real adapter ran this kernel: only the checking adapter did');
    }
    const [step] = order;
    const owns = (testCase?: Case): boolean => {
      const unit = testCase ? units.findIndex((cases) => cases.some(({ id }) => id === testCase.id)) : 0;
      return inShard((options.cases && testCase ? 0 : step) + unit, context.shard);
    };
    return record.add(check, hasRealRun, owns);
  }

  end(force = false): Promise<void> {
    return this.adapters.end(force);
  }
}

async function planOf(kernel: TestedKernel, { seed, level }: SuiteContext, options: Options): Promise<Case[][]> {
  if (options.calls) return (await options.calls.casesOf(kernel)).map((testCase) => [testCase]);
  const { CasePlan } = await import('../../plan/plan.ts');
  return (await CasePlan.of(kernel, { seed, level, randomCases: options.randomCases })).units;
}

function smallestOf(ids: readonly string[], results: readonly Result[], caseOf: (id: string) => Case): Case {
  const [smallest] = results
    .filter((result) => ids.includes(result.case))
    .sort((a, b) => (a.size ?? 0) - (b.size ?? 0));
  return caseOf(smallest.case);
}
