// The entry of a backend's own process.
import { writeSync } from 'node:fs';
import type { Tasks } from '@opdiff/backends/remote/commands';
import { parentChannel } from '@opdiff/backends/remote/parent-channel';
import { serveDevice } from '@opdiff/backends/remote/serve';
import { explainError } from '../load/explain.ts';
import { startLocalDevice } from './local-device.ts';

// Deep enough to reach the user's own call from inside a library.
Error.stackTraceLimit = 50;

// After an error that no kernel call was waiting for, the process's state is unknown.
process.on('uncaughtException', (error) => {
  writeSync(process.stderr.fd, `uncaught error: ${explainError(error)}\n`);
  process.exit(1);
});

const tasks: Tasks = {
  contract: async (task, context) => (await import('./worker-contracts.ts')).contractInWorker(task, context),
  dispatches: async (step) => (await import('./gpu-meter.ts')).dispatchTask(step),
};

const device = startLocalDevice(JSON.parse(process.argv[2]));
// No top-level await: a user's module may import a chunk that this entry is part of.
serveDevice(device, parentChannel(), { tasks, explain: explainError }).then(() => process.exit(0));
