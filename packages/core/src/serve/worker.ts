// The entry of a backend's own process.

import { writeSync } from 'node:fs';
import type { ClientOptions } from '@opdiff/backends/exec/client';
import { isExecSource } from '@opdiff/backends/exec/source';
import type { BackendModule } from '@opdiff/backends/module';
import { parentChannel } from '@opdiff/backends/remote/parent-channel';
import { serveDevice } from '@opdiff/backends/remote/serve';
import { COUNTERS } from '@opdiff/contracts/meter/meter';
import { builtFile } from '../built-files.ts';
import type { DeviceRequest } from '../launch/request.ts';
import { stopEsbuild } from '../load/bundle.ts';
import { explainError } from '../load/explain.ts';
import { NODE } from './node.ts';
import { type Started, specsFor, startDevice, startModule } from './start.ts';
import { tasksOf } from './tasks.ts';

// Deep enough to reach the user's own call from inside a library.
Error.stackTraceLimit = 50;

// After an error that no kernel call was waiting for, the process's state is unknown.
process.on('uncaughtException', (error) => {
  writeSync(process.stderr.fd, `uncaught error: ${explainError(error)}\n`);
  process.exit(1);
});

/** The command of `exec:COMMAND`, as an engine, or as a host module whose kernels forward to it. */
async function startClient(request: DeviceRequest): Promise<Started> {
  const options: ClientOptions = {
    pythonPath: builtFile('../clients/python'),
    onOutput: (text) => process.stderr.write(text),
  };
  if (request.engine) {
    const { startExecEngine } = await import('@opdiff/backends/exec/engine');
    return (await startExecEngine(request.source, options, COUNTERS)) as Started;
  }
  const { createExecDevice } = await import('@opdiff/backends/exec/device');
  const specs = specsFor(NODE, request);
  const device = await createExecDevice(request.source, {
    specs,
    ...options,
    async deviceOf(module, traced) {
      const { markedIfBuiltIn, withSpecs } = await import('../load/own-specs.ts');
      const all = withSpecs(await specs, traced.map(markedIfBuiltIn));
      return (await startModule(NODE, module as BackendModule, all, request.fill)).device;
    },
  });
  return { device };
}

async function start(request: DeviceRequest): Promise<Started> {
  if (isExecSource(request.source)) return startClient(request);
  if (request.checking === undefined) return startDevice(NODE, request);
  const { startChecking } = await import('./checking.ts');
  return startChecking(request.checking, (platform) => startDevice(platform, request));
}

const starting = start(JSON.parse(process.argv[2])).finally(stopEsbuild);
const tasks = tasksOf(starting, async (started) => (await import('./node-heap.ts')).nodeHeap(started));

// No top-level await: a user's module may import a chunk that this entry is part of.
const device = starting.then((started) => started.device);
serveDevice(device, parentChannel(), { tasks, explain: explainError }).then(() => process.exit(0));
