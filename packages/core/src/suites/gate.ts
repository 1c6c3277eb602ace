import { SUITES } from '@opdiff/ci/gate/expectations';
import { UsageError } from '@opdiff/harness/errors';
import type { Suite } from '@opdiff/harness/report';
import type { Scope } from '@opdiff/reports/gated';
import { isUsersSource } from '../launch/backends.ts';
import { startedBackends } from '../load/op-modules.ts';
import type { Project } from '../load/project.ts';
import { contractSuite } from './contracts.ts';
import type { Gatekeeper } from './gatekeeper.ts';
import { modelSuite } from './model.ts';
import { opSuite } from './ops.ts';
import type { RunSuite } from './run.ts';

/** Narrowing a run with these flags does not count as lost coverage. Removing something from the config does. */
export interface Narrowing {
  readonly backend?: readonly string[];
  readonly suite?: readonly Suite[];
  readonly ops?: readonly string[];
  readonly kernel?: string;
  readonly checkpoint?: readonly string[];
}

function askedFor({ suite, ops, kernel }: Narrowing): readonly Suite[] | undefined {
  return suite ?? ((ops ?? kernel) === undefined ? undefined : ['op']);
}

/** Under `--kernel` there is none: like a shard, the run has only some of an op's results. */
export function scopeOf({ config }: Project, narrowing: Narrowing): Scope | undefined {
  if (narrowing.kernel !== undefined) return undefined;
  const isWhole = (suite: Suite): boolean => (suite === 'op' ? narrowing.ops : narrowing.checkpoint) === undefined;
  return {
    allBackends: config.backends !== undefined && narrowing.backend === undefined,
    wholeSuites: SUITES.filter((suite) => (askedFor(narrowing) ?? SUITES).includes(suite) && isWhole(suite)),
  };
}

/** Ops, models and contracts in turn. Whatever is wrong with the options is thrown here, before any of them runs. */
export async function gateSuite(
  { config, specs }: Project,
  narrowing: Narrowing,
  gatekeeper: Gatekeeper,
  fill?: boolean,
): Promise<RunSuite> {
  const names = askedFor(narrowing) ?? config.suites ?? SUITES;
  if (narrowing.kernel !== undefined && names.some((name) => name !== 'op')) {
    throw new UsageError('--kernel applies only to the op suite: leave out --suite');
  }
  const suites: RunSuite[] = [];
  if (names.includes('op')) {
    const hasModules = (narrowing.backend ?? config.backends)?.some(isUsersSource);
    const options = {
      ops: narrowing.ops ?? config.ops,
      kernel: narrowing.kernel,
      randomCases: config.cases,
      specs,
      hasModules,
    };
    suites.push(opSuite(options, { expectsErrors: (backend, op) => gatekeeper.expectsErrors(backend, op) }));
  }
  const models = narrowing.checkpoint ?? config.checkpoints;
  if (names.includes('model') && models?.length !== 0) suites.push(await modelSuite({ models, fill }));
  if (names.includes('contract') && models?.length !== 0) {
    suites.push(await contractSuite({ models, fill, budgets: config.budgets }));
  }
  return async (context) => {
    await gatekeeper.learnOps(startedBackends(context));
    for (const suite of suites) if (!context.signal?.aborted) await suite(context);
  };
}
