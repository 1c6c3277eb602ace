import { Client } from '@opdiff/backends/exec/client';
import { engineOfClient } from '@opdiff/backends/exec/engine';
import { commandOf } from '@opdiff/backends/exec/source';
import { createHostDevice } from '@opdiff/backends/host/device';
import { STARTUP_MS } from '@opdiff/backends/remote/remote-device';
import { COUNTERS } from '@opdiff/contracts/meter/meter';
import type { Device } from '@opdiff/harness/device';
import { PYTHON_CLIENT_FOLDER } from '../built-files.ts';
import type { StartOptions } from './request.ts';

/** A device without kernels, whose `engine` is the client's. The contracts run in this process. */
export async function startExecEngine(source: string, options: StartOptions): Promise<Device> {
  const { startupMs = STARTUP_MS, onOutput } = options;
  const command = commandOf(source);
  const client = new Client(command, {
    pythonPath: PYTHON_CLIENT_FOLDER,
    onOutput: (text) => onOutput?.(text, source),
  });
  const late = `no answer within ${startupMs} ms (--startup-timeout raises the limit)`;
  const timer = setTimeout(() => client.abandon(late), startupMs);
  try {
    const { name = command, adapter = command, engine } = await engineOfClient(client, source, COUNTERS);
    const device = await createHostDevice({ name, ops: {} });
    return Object.assign(device, {
      engine,
      info: { ...device.info, adapter },
      withLastOutput: (cause: string) => client.tail.after(cause),
      close: (force?: boolean) => client.close(force),
    });
  } catch (error) {
    await client.close(true);
    throw error;
  } finally {
    clearTimeout(timer);
  }
}
