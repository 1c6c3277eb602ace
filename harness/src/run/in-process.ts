import type { Backend } from '../device.ts';
import { Session } from '../session.ts';
import type { Collector, SuiteContext } from '../suite.ts';
import { runOpSuite } from './op-suite.ts';
import type { OpSuiteOptions } from './options.ts';

export interface CheckOptions
  extends OpSuiteOptions,
    Partial<Pick<SuiteContext, 'seed' | 'level' | 'shard' | 'timeoutMs' | 'signal'>> {
  readonly backends: readonly Backend[];
}

/** The ordinary op suite on backends that are known to start, without a report around it. */
export async function checkOps(options: CheckOptions): Promise<Collector> {
  const { backends, seed = 0, level = 'default', shard, timeoutMs, signal } = options;
  const sessions = await Promise.all(backends.map((backend) => Session.open(backend)));
  const collector: Collector = { results: [], findings: [], notes: [] };
  try {
    await runOpSuite({ ...collector, sessions, absent: [], seed, level, shard, timeoutMs, signal }, options);
  } finally {
    await Promise.all(sessions.map((session) => session.close()));
  }
  return collector;
}
