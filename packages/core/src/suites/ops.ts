import { isExecSource } from '@opdiff/backends/exec/source';
import { findOps, parseCase } from '@opdiff/harness/case-id';
import { BackendStopped, UsageError } from '@opdiff/harness/errors';
import type { OpSpec } from '@opdiff/harness/op-spec';
import { runOpSuite } from '@opdiff/harness/run/op-suite';
import type { OpSuiteOptions } from '@opdiff/harness/run/options';
import { narrowToKernel } from '@opdiff/harness/run/pick-kernel';
import type { SuiteContext } from '@opdiff/harness/suite';
import { ALL_OPS } from '@opdiff/ops/index';
import { startedBackends, withBackendsSpecs } from '../load/op-modules.ts';
import { withProductThreads } from '../models/products/pool.ts';
import type { RunSuite } from './run.ts';
import { sanitized } from './sanitize.ts';
import { checkSize, DEFAULT_MAX_BYTES } from './size-limit.ts';

/** Plain data, but for `specs`, so that it can be sent to another job. */
export interface OpOptions extends Pick<OpSuiteOptions, 'randomCases' | 'deterministic' | 'kernel'> {
  /** Default: all. */
  readonly ops?: readonly string[];
  /** Case ids, to run in order instead of the ops' own cases. */
  readonly cases?: readonly string[];
  /** A checkpoint or a preset, whose calls run instead of the ops' own cases. */
  readonly from?: string;
  /** The format of that preset's matrices. */
  readonly weightFormat?: string;
  /** The tokens of its prefill. */
  readonly promptLength?: number;
  readonly fuzzSeconds?: number;
  /** The source of the backend that the others are compared with. It must be among the run's backends. */
  readonly against?: string;
  /** A folder for each finding's smallest case. */
  readonly saveFailures?: string;
  readonly maxBytes?: number;
  /** How many jobs share the machine's cores. Default: 1. */
  readonly jobs?: number;
  /** Every op that may be named. Default: the built-in ones. */
  readonly specs?: readonly OpSpec[];
  /** Some backend is a module or a client, which may bring ops of its own: names are then checked once it has started. */
  readonly hasModules?: boolean;
}

function checkFrom({ from, cases, randomCases, fuzzSeconds }: OpOptions): void {
  const rival = Object.entries({ case: cases, cases: randomCases, fuzz: fuzzSeconds }).find(
    ([, on]) => on !== undefined,
  );
  if (from === undefined || rival === undefined) return;
  throw new UsageError(
    `--from takes its cases from the model, so it cannot be used with --${rival[0]}: leave one out.`,
  );
}

export function selection(options: OpOptions): Pick<OpSuiteOptions, 'specs' | 'cases'> {
  checkFrom(options);
  const { ops = [], specs: known = ALL_OPS, maxBytes = DEFAULT_MAX_BYTES } = options;
  const specs = findOps(ops, known);
  if (!options.cases?.length) return { specs };
  const cases = options.cases.map((id) => parseCase(id, known));
  for (const testCase of cases) {
    checkSize(testCase, maxBytes);
    if (specs.includes(testCase.spec)) continue;
    throw new UsageError(`the case ${testCase.id} is not of ${ops.join(' or ')}. With --case, no op needs naming.`);
  }
  if (options.fuzzSeconds) throw new UsageError('--fuzz draws its own cases, so it cannot be used with --case.');
  return { specs, cases };
}

/** An op that nobody knows may be that of a backend which has not started. That, and no misspelling, is then the cause. */
function blameAbsentOwner({ ops = [], cases = [] }: OpOptions, specs: readonly OpSpec[], context: SuiteContext): void {
  const named = [...ops, ...cases.map((id) => id.split(':')[0])];
  if (named.every((op) => specs.some(({ name }) => name === op))) return;
  const owner = context.absent.find(
    ({ source, broken }) => isExecSource(source) && (broken || context.sessions.length === 0),
  );
  if (owner?.absent !== undefined) throw new BackendStopped(owner.source, owner.absent);
}

/** What the options come to, once the backends have started. */
export async function opSuiteOptions(options: OpOptions, context: SuiteContext): Promise<OpSuiteOptions> {
  const { randomCases, deterministic, fuzzSeconds = 0, saveFailures, from } = options;
  const specs = await withBackendsSpecs(options.specs ?? ALL_OPS, startedBackends(context));
  blameAbsentOwner(options, specs, context);
  const selected = narrowToKernel({ ...selection({ ...options, specs }), kernel: options.kernel }, context);
  const against = context.sessions.find(({ backend }) => backend.source === options.against);
  if (against !== undefined && context.sessions.length + context.absent.length === 1) {
    throw new UsageError(`--against ${options.against} needs another backend to compare with it: add --backend.`);
  }
  const calls =
    from === undefined
      ? undefined
      : await (await import('./from-model.ts')).planFromModel(from, { ...options, specs }, selected, context);
  const ops = selected.specs.map(({ name }) => name);
  const onFinding =
    saveFailures === undefined
      ? undefined
      : await (await import('./saved-case.ts')).failureSaver(saveFailures, ops, context.seed);
  return { ...selected, calls, randomCases, deterministic, fuzzMs: 1000 * fuzzSeconds, against, onFinding };
}

type Hooks = Pick<OpSuiteOptions, 'claim' | 'expectsErrors'>;

/** Adds the checking adapter to a suite that runs these ops. */
export function withSanitizer(suite: RunSuite, options: OpOptions): RunSuite {
  return sanitized(suite, (context) => opSuiteOptions({ ...options, saveFailures: undefined }, context));
}

/** The op suite. An unknown op or a bad case id is a `UsageError`, thrown before any backend is needed if it can be. */
export function opSuite(options: OpOptions, hooks: Hooks = {}): RunSuite {
  return withSanitizer(opsOnRealDevices(options, hooks), options);
}

/** The op suite without the checking adapter: one job's share of it. */
export function opsOnRealDevices(options: OpOptions, hooks: Hooks = {}): RunSuite {
  if (!options.hasModules) selection(options);
  return async (context) => {
    const suiteOptions = { ...(await opSuiteOptions(options, context)), ...hooks };
    await withProductThreads(() => runOpSuite(context, suiteOptions), options.jobs);
  };
}
