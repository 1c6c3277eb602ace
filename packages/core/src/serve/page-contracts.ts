import type { TaskContext } from '@opdiff/backends/remote/commands';
import type { HeapGauge } from '@opdiff/contracts/meter/heap';
import type { Outcome } from '@opdiff/contracts/run';
import type { Measure } from '@opdiff/harness/report';
import { MODULE_NAME } from '../launch/page-request.ts';
import { type ContractTask, runContractTask } from './contract-task.ts';

/** Chromium's own figure, which is exact under `--enable-precise-memory-info`. */
const PAGE_HEAP: HeapGauge = {
  read: () => ({ heap: Reflect.get(performance, 'memory').usedJSHeapSize }),
};

/** Runs a contract in a page. Only the host has the map from the user's bundle to their files. */
export async function contractInPage(task: ContractTask, context: TaskContext): Promise<Outcome> {
  const outcome = await runContractTask(task, context, PAGE_HEAP);
  const located = async (measure: Measure): Promise<Measure> =>
    measure.sites?.some((site) => site.includes(MODULE_NAME))
      ? { ...measure, sites: (await context.ask('locate', measure.sites)) as string[] }
      : measure;
  return { ...outcome, measures: outcome.measures && (await Promise.all(outcome.measures.map(located))) };
}
