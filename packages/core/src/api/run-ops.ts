import { BackendAbsent } from '@opdiff/harness/errors';
import type { Report } from '@opdiff/harness/report';
import { describeAbsence } from '@opdiff/reports/words';
import { BUILT_IN_BACKENDS } from '../launch/backends.ts';
import { opSuite } from '../suites/ops.ts';
import { runSuites } from '../suites/run.ts';
import { CASE_RULES, checkOptions, type Rules } from './check-options.ts';
import { prepare } from './prepare.ts';
import type { RunOptions } from './run.ts';

const RUN_RULES: Rules<RunOptions> = {
  ...CASE_RULES,
  backends: ['a list of one or more backends', (value) => Array.isArray(value) && value.length > 0],
  signal: ['an AbortSignal', (value) => value instanceof AbortSignal],
};

export async function runOps(options: RunOptions): Promise<Report> {
  checkOptions(options, RUN_RULES, 'run()');
  const { suiteOptions, opOptions } = await prepare(options.backends ?? BUILT_IN_BACKENDS, options);
  const suite = opSuite(opOptions);
  return runSuites({ ...suiteOptions, signal: options.signal }, (context) => {
    const missing = context.absent.find(({ required }) => required);
    if (missing !== undefined) throw new BackendAbsent(describeAbsence(missing));
    return suite(context);
  });
}
