import type { Ask, Tasks } from '@opdiff/backends/remote/tasks';
import type { HeapGauge } from '@opdiff/contracts/meter/heap';
import type { DeviceMeter } from '@opdiff/contracts/meter/meter';
import type { CheckingDevice, WatchSettings } from '@opdiff/harness/checker';
import type { ContractTask } from './contract-task.ts';
import type { Started } from './start.ts';

/** The work that must run beside a device, in its own process or page. */
export function tasksOf(starting: Promise<Started>, heapOf: (started: Started) => Promise<HeapGauge>): Tasks {
  let counting: DeviceMeter | undefined;
  return {
    async contract(task: ContractTask, ask: Ask) {
      const [started, { runContractTask }] = await Promise.all([starting, import('./contract-task.ts')]);
      const heap = await heapOf(started);
      return runContractTask(task, started, heap, ask).finally(() => heap.stop?.());
    },

    watch: async (next?: WatchSettings) => ((await starting).device as CheckingDevice).watch(next),

    /** Starts a count, or ends it and gives its dispatches. Between counts no meter slows the device. */
    async dispatches(step: 'start' | 'stop') {
      const dispatches = counting?.counts.dispatches;
      counting?.stop();
      counting = step === 'start' ? (await import('./contract-task.ts')).gpuMeter(await starting) : undefined;
      return dispatches;
    },
  };
}
