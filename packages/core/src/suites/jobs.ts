import { Worker } from 'node:worker_threads';
import { BackendStopped, UsageError } from '@opdiff/harness/errors';
import type { Collector, SuiteContext, SuiteSettings } from '@opdiff/harness/suite';
import { builtFile } from '../built-files.ts';
import type { BackendOptions } from '../launch/backends.ts';
import { type OpOptions, opSuite, opsOnRealDevices, withSanitizer } from './ops.ts';
import type { RunSuite } from './run.ts';

/** More ops than any run has. */
const MAX_OPS = 2 ** 16;

export interface JobRequest {
  readonly sources: readonly string[];
  readonly backendOptions: Omit<BackendOptions, 'onOutput'>;
  readonly suiteOptions: SuiteSettings & Pick<SuiteContext, 'absent'>;
  readonly opOptions: OpOptions;
  /** One flag for each op, in shared memory. */
  readonly claims: Uint8Array;
}

export type JobMessage =
  | { found: Collector }
  | { output: string; source: string }
  | { done: true }
  | { stopped: string; source: string }
  | { failure: string; isUsage: boolean };

/** True for the first job that asks. */
export function claimOp(claims: Uint8Array, step: number): boolean {
  return Atomics.exchange(claims, step, 1) === 0;
}

function collectFrom(worker: Worker, context: SuiteContext, onOutput: BackendOptions['onOutput']): Promise<void> {
  return new Promise((resolve, reject) => {
    worker.on('error', reject);
    worker.on('exit', (code) => reject(new Error(`a job ended early, with status ${code}`)));
    worker.on('message', (message: JobMessage) => {
      if ('done' in message) resolve();
      else if ('output' in message) onOutput?.(message.output, message.source);
      else if ('stopped' in message) reject(new BackendStopped(message.source, message.stopped));
      else if ('failure' in message)
        reject(message.isUsage ? new UsageError(message.failure) : new Error(message.failure));
      else {
        for (const result of message.found.results) context.results.push(result);
        context.findings.push(...message.found.findings);
        context.notes.push(...message.found.notes);
      }
    });
  });
}

/** The op suite on `jobs` threads, each with its own backends, which take whole ops in turn. The report is the same. */
export function parallelOpSuite(
  opOptions: OpOptions,
  jobs: number,
  { onOutput, ...backendOptions }: BackendOptions,
): RunSuite {
  // Named cases run in order, and one op cannot be shared.
  const threads = opOptions.cases?.length ? 1 : Math.min(jobs, opOptions.ops?.length || jobs);
  if (threads === 1) return opSuite({ ...opOptions, jobs: 1 });
  const claims = new Uint8Array(new SharedArrayBuffer(MAX_OPS));
  const shared = { ...opOptions, jobs: threads, fuzzSeconds: opOptions.fuzzSeconds && opOptions.fuzzSeconds * threads };
  const ownShare = opsOnRealDevices(shared, { claim: (step) => claimOp(claims, step) });
  const onThreads: RunSuite = async (context) => {
    // The other jobs would not know the ops that such a backend brings.
    if (context.checkedOnly?.length) return ownShare(context);
    const { seed, level, shard, timeoutMs, repeatFlags, absent, sessions, signal } = context;
    const workerData: JobRequest = {
      sources: sessions.map(({ backend }) => backend.source),
      backendOptions,
      suiteOptions: { seed, level, shard, timeoutMs, repeatFlags, absent },
      opOptions: { ...shared, specs: undefined },
      claims,
    };
    const workers = Array.from({ length: threads - 1 }, () => new Worker(builtFile('job.js'), { workerData }));
    const stop = (): void => {
      for (const worker of workers) worker.postMessage('stop');
    };
    signal?.addEventListener('abort', stop);
    try {
      await Promise.all([ownShare(context), ...workers.map((worker) => collectFrom(worker, context, onOutput))]);
    } finally {
      stop();
    }
  };
  return withSanitizer(onThreads, opOptions);
}
