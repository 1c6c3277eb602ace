import { BackendAbsent } from '@opdiff/harness/errors';
import type { Report } from '@opdiff/harness/report';
import { ANYTHING, listOf, mustBe, type Rules } from '@opdiff/harness/validate';
import { describeAbsence } from '@opdiff/reports/words';
import { BUILT_IN_BACKENDS } from '../launch/backends.ts';
import { opSuite } from '../suites/ops.ts';
import { runSuites } from '../suites/run.ts';
import { checkOptions } from './check-options.ts';
import type { CaseOptions, RunOptions } from './options.ts';
import { prepare } from './prepare.ts';

const RUN_RULES: Rules<Omit<RunOptions, keyof CaseOptions>> = {
  backends: listOf(ANYTHING, 'a list of one or more backends'),
  signal: mustBe('an AbortSignal', (value) => value instanceof AbortSignal),
};

export async function runOps(options: RunOptions): Promise<Report> {
  checkOptions(options, 'run()', RUN_RULES);
  const { suiteOptions, opOptions } = await prepare(options.backends ?? BUILT_IN_BACKENDS, options);
  const suite = opSuite(opOptions);
  return runSuites({ ...suiteOptions, signal: options.signal }, (context) => {
    const missing = context.absent.find(({ required }) => required);
    if (missing !== undefined) throw new BackendAbsent(describeAbsence(missing));
    return suite(context);
  });
}
