import type { Backend } from '../device.ts';
import { cached } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';
import { Session } from '../session.ts';
import { type Collector, inShard, newContext, type SuiteContext, type SuiteSettings } from '../suite.ts';
import { CaseStore } from '../trial/case-store.ts';
import { TestedKernel } from '../trial/kernel.ts';
import type { CallPlan } from './call-plan.ts';
import { OpRun } from './op-run.ts';
import type { OpSuiteOptions } from './options.ts';

async function runNamedCases(context: SuiteContext, options: OpSuiteOptions): Promise<void> {
  const runs = new Map<OpSpec, OpRun>();
  // These runs all last to the end, so they share one store.
  const store = new CaseStore(context.seed);
  for (const [step, testCase] of (options.cases ?? []).entries()) {
    if (!inShard(step, context.shard)) continue;
    const run = cached(runs, testCase.spec, () => new OpRun(testCase.spec, context, options, store));
    await run.runCase(testCase, step);
  }
  for (const run of runs.values()) await run.conclude();
}

async function runCalls(context: SuiteContext, options: OpSuiteOptions, calls: CallPlan): Promise<void> {
  for (const [step, spec] of options.specs.entries()) {
    if (context.signal?.aborted) return;
    if (!calls.calls(spec) || options.claim?.(step) === false) continue;
    const run = new OpRun(spec, context, options);
    await run.runCalls(step, calls);
    await run.conclude();
  }
  for (const session of [...context.sessions, ...(context.checkedOnly ?? [])]) {
    if (session !== options.against && !context.signal?.aborted)
      context.notes.push(...(await calls.idleNotes(session)));
  }
}

/** Runs op cases on the context's backends, and explains what fails. */
export async function runOpSuite(context: SuiteContext, options: OpSuiteOptions): Promise<void> {
  if (options.cases !== undefined) return runNamedCases(context, options);
  if (options.calls !== undefined) return runCalls(context, options, options.calls);
  const { specs, fuzzMs = 0 } = options;
  const implemented = specs.filter((spec) =>
    context.sessions.some((session) => TestedKernel.allOf(session, spec).length > 0),
  );
  for (const [step, spec] of specs.entries()) {
    if (context.signal?.aborted) return;
    if (options.claim?.(step) === false) continue;
    const run = new OpRun(spec, context, options);
    await run.runPlans(step, implemented.includes(spec) ? fuzzMs / implemented.length : 0);
    await run.conclude();
  }
}

export type CheckOptions = OpSuiteOptions & SuiteSettings & { readonly backends: readonly Backend[] };

/** The op suite on backends that are known to start, without a report around it. */
export async function checkOps(options: CheckOptions): Promise<Collector> {
  const sessions = await Promise.all(options.backends.map(Session.open));
  const context = newContext(options, sessions);
  await runOpSuite(context, options).finally(() => Promise.all(sessions.map((session) => session.close())));
  const { results, findings, notes } = context;
  return { results, findings, notes };
}
