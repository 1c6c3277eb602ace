/** The entry of a worker thread that shares the op suite with the main one, on backends of its own. */
import { parentPort, workerData } from 'node:worker_threads';
import { messageOf, UsageError } from '@opdiff/harness/errors';
import type { Collector, SuiteContext } from '@opdiff/harness/suite';
import { resolveBackends } from '../launch/backends.ts';
import { loadSpecs } from '../load/op-modules.ts';
import { claimOp, type JobMessage, type JobRequest } from './jobs.ts';
import { opsOnRealDevices } from './ops.ts';
import { runSuites } from './run.ts';

const { sources, backendOptions, suiteOptions, opOptions, claims }: JobRequest = workerData;
const controller = new AbortController();

function send(message: JobMessage): void {
  parentPort?.postMessage(message);
}

function handOver({ results, findings, notes }: Collector): void {
  send({ found: { results: results.splice(0), findings: findings.splice(0), notes: notes.splice(0) } });
}

async function takeOps(context: SuiteContext): Promise<void> {
  // A device that can be opened only once leaves the work to the jobs that have it.
  if (context.absent.length > 0) return;
  const claim = (step: number): boolean => {
    handOver(context);
    return claimOp(claims, step);
  };
  const specs = await loadSpecs(backendOptions.opModules);
  await opsOnRealDevices({ ...opOptions, specs }, { claim })({ ...context, absent: suiteOptions.absent });
  handOver(context);
}

parentPort?.once('message', () => controller.abort());
try {
  const onOutput = (output: string, source: string): void => send({ output, source });
  const backends = resolveBackends(sources, { ...backendOptions, onOutput });
  const report = await runSuites({ ...suiteOptions, backends, signal: controller.signal }, takeOps);
  handOver(report);
  const stopped = report.complete ? undefined : report.backends.find(({ broken }) => broken);
  send(stopped?.absent === undefined ? { done: true } : { stopped: stopped.absent, source: stopped.source });
} catch (error) {
  send({ failure: messageOf(error), isUsage: error instanceof UsageError });
}
