import type { Backend } from '@opdiff/harness/device';
import { BackendAbsent, BackendBroken } from '@opdiff/harness/errors';
import type { OpSuiteOptions } from '@opdiff/harness/run/options';
import { isPicked } from '@opdiff/harness/run/pick-kernel';
import type { Sanitizer } from '@opdiff/harness/run/sanitize/sanitizer';
import { Session } from '@opdiff/harness/session';
import { inShard, newContext, type SuiteContext } from '@opdiff/harness/suite';
import { TestedKernel } from '@opdiff/harness/trial/kernel';
import { describeAbsence, describeNote } from '@opdiff/reports/words';
import { checkOptions } from '../api/check-options.ts';
import type { BackendSource, CaseOptions } from '../api/options.ts';
import { isModuleObject, type Prepared, prepare } from '../api/prepare.ts';
import { opSuiteOptions } from '../suites/ops.ts';
import { noRealAdapter, sanitizerAlone, sanitizerBeside } from '../suites/sanitize.ts';
import { type CaseTest, gapTests, planTests, skippedTest } from './kernel-cases.ts';
import { RaceTest } from './race-test.ts';

export { installWebGpu } from '@opdiff/backends/webgpu/dawn';
export { shellCommand } from '@opdiff/harness/shell';

/** The tests of one kernel, or the skip of an op that has none. */
export interface TestGroup {
  readonly title: string;
  readonly tests: readonly CaseTest[];
}

export interface PlannedBackend {
  readonly name: string;
  readonly groups: readonly TestGroup[];
  /** It was given as an object, so no `opdiff run` command can name it. */
  readonly inProcess: boolean;
  /** What it has thrown in this process, by message. The test runner can trace these to the user's lines. */
  readonly thrown: ReadonlyMap<string, Error>;
  end(): Promise<void>;
}

export interface AbsentBackend {
  readonly name: string;
  readonly absent: string;
  /** Why that fails the test, if it does. */
  readonly failure: string | undefined;
}

async function planGroups(
  session: Session,
  context: SuiteContext,
  options: OpSuiteOptions,
  sanitizer: Sanitizer | undefined,
): Promise<TestGroup[]> {
  const groups: TestGroup[] = [];
  // They come last, since a backend object has to leave its real device for them.
  const raceTests: CaseTest[] = [];
  for (const [step, spec] of options.specs.entries()) {
    if (options.cases?.every((testCase) => testCase.spec !== spec)) continue;
    if (options.calls?.calls(spec) === false) continue;
    const kernels = TestedKernel.allOf(session, spec);
    if (kernels.length === 0 && options.calls === undefined)
      groups.push({ title: spec.name, tests: [skippedTest('all cases', TestedKernel.whyNone(session, spec))] });
    for (const kernel of kernels.filter((each) => isPicked(each, options))) {
      const title = kernel.info.name === undefined ? spec.name : `${spec.name} (${kernel.info.name})`;
      const races = sanitizer && !kernel.standIn ? new RaceTest(sanitizer, kernel, context, options) : undefined;
      if (races && inShard(step, context.shard)) raceTests.push({ title, run: () => races.verdict() });
      if (sanitizer?.hasRealAdapter === false) continue;
      groups.push({ title, tests: await planTests(kernel, step, context, { ...options, races }) });
    }
  }
  if (inShard(0, context.shard)) groups.push({ title: 'not covered', tests: await gapTests(session, options) });
  return [...groups, { title: 'checking adapter', tests: raceTests }].filter(({ tests }) => tests.length > 0);
}

function recordThrows(session: Session): Map<string, Error> {
  const thrown = new Map<string, Error>();
  const use = session.use.bind(session);
  session.use = (limitMs, work) =>
    use(limitMs, work).catch((error) => {
      if (error instanceof Error) thrown.set(error.message, error);
      throw error;
    });
  return thrown;
}

async function endAloud(session: Session, sanitizer: Sanitizer | undefined): Promise<void> {
  await sanitizer?.end();
  await session.end();
  for (const note of session.notes) process.stderr.write(`NOTE ${describeNote(note)}\n`);
}

/** The backend on its real adapter, or else, if the machine lacks one that will do, on the checking adapter alone. */
async function open(backend: Backend, required: boolean): Promise<{ session: Session; sanitizer?: Sanitizer }> {
  try {
    const session = await Session.open(backend);
    return { session, sanitizer: await sanitizerBeside(session) };
  } catch (error) {
    if (!(error instanceof BackendAbsent) || error instanceof BackendBroken || required) throw error;
    const sanitizer = await sanitizerAlone(backend);
    if (sanitizer === undefined) throw error;
    process.stderr.write(`NOTE ${sanitizer.session.info.name}: ${noRealAdapter(error.message)}\n`);
    return { session: sanitizer.session, sanitizer };
  }
}

async function planBackend(backend: Backend, prepared: Prepared, inProcess: boolean): Promise<PlannedBackend> {
  const { session, sanitizer } = await open(backend, prepared.suiteOptions.require === true);
  const context = newContext(prepared.suiteOptions, [session]);
  try {
    const groups = await planGroups(session, context, await opSuiteOptions(prepared.opOptions, context), sanitizer);
    // A filter may leave no test to run, and then no hook would end the process. The first test starts another.
    if (!inProcess) await session.close();
    const thrown = inProcess ? recordThrows(session) : new Map<string, Error>();
    return { name: session.info.name, groups, inProcess, thrown, end: () => endAloud(session, sanitizer) };
  } catch (error) {
    await sanitizer?.end(true);
    await session.end(true);
    throw error;
  }
}

/** Starts a backend, asks what it supports, and lists its tests, for a test runner to declare. No case runs yet. */
export async function backendTests(
  source: BackendSource,
  options: CaseOptions,
): Promise<PlannedBackend | AbsentBackend> {
  checkOptions(options, 'testBackend()');
  const prepared = await prepare([source], options);
  const { backends, require } = prepared.suiteOptions;
  try {
    return await planBackend(backends[0], prepared, isModuleObject(source));
  } catch (error) {
    if (!(error instanceof BackendAbsent)) throw error;
    const record = { name: backends[0].name, absent: error.message, broken: error instanceof BackendBroken };
    return { ...record, failure: record.broken || require === true ? describeAbsence(record) : undefined };
  }
}
