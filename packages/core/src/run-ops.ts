import { access, constants, mkdir } from 'node:fs/promises';
import { findOp, parseCase } from '@opdiff/harness/case-id';
import { messageOf, UsageError } from '@opdiff/harness/errors';
import type { OpSpec } from '@opdiff/harness/op-spec';
import { runOpSuite } from '@opdiff/harness/run/op-suite';
import type { OpSuiteOptions } from '@opdiff/harness/run/options';
import type { SuiteContext } from '@opdiff/harness/suite';
import { ALL_OPS } from '@opdiff/ops/index';
import type { Suite } from './run-suites.ts';
import { checkSize, DEFAULT_MAX_BYTES } from './size-limit.ts';

/** Plain data, but for `specs`, so that it can be sent to another job. */
export interface OpOptions {
  /** Default: all. */
  readonly ops?: readonly string[];
  /** Case ids, to run in order instead of the ops' own cases. */
  readonly cases?: readonly string[];
  readonly randomCases?: number;
  readonly fuzzSeconds?: number;
  readonly deterministic?: boolean;
  /** The source of the backend that the others are compared with. It must be among the run's backends. */
  readonly against?: string;
  /** A folder for each finding's smallest case. */
  readonly saveFailures?: string;
  readonly maxBytes?: number;
  /** Every op that may be named. Default: the built-in ones. */
  readonly specs?: readonly OpSpec[];
}

export function selection(options: OpOptions): Pick<OpSuiteOptions, 'specs' | 'cases'> {
  const { ops = [], specs: known = ALL_OPS, maxBytes = DEFAULT_MAX_BYTES } = options;
  const specs = ops.length === 0 ? known : [...new Set(ops)].map((name) => findOp(name, known));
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

async function failureSaver(folder: string, { seed }: SuiteContext): Promise<OpSuiteOptions['onFinding']> {
  try {
    await mkdir(folder, { recursive: true });
    await access(folder, constants.W_OK);
  } catch (error) {
    throw new UsageError(
      `cannot save failures in ${folder}: ${messageOf(error)}. Name a folder that you can write to.`,
    );
  }
  const { saveCase } = await import('./saved-case.ts');
  return async (finding, run) => {
    finding.savedAs = await saveCase(folder, finding, run, seed);
  };
}

/** The op suite. It throws a `UsageError` at once for an unknown op or a bad case id, before any backend is needed. */
export function opSuite(options: OpOptions, claim?: OpSuiteOptions['claim']): Suite {
  const selected = selection(options);
  const { randomCases, deterministic, fuzzSeconds = 0, saveFailures } = options;
  return async (context) => {
    const against = context.sessions.find(({ backend }) => backend.source === options.against);
    if (against !== undefined && context.sessions.length + context.absent.length === 1) {
      throw new UsageError(`--against ${options.against} needs another backend to compare with it: add --backend.`);
    }
    const onFinding = saveFailures === undefined ? undefined : await failureSaver(saveFailures, context);
    await runOpSuite(context, {
      ...selected,
      randomCases,
      deterministic,
      fuzzMs: 1000 * fuzzSeconds,
      against,
      onFinding,
      claim,
    });
  };
}
