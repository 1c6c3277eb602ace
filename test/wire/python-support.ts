import { join } from 'node:path';
import { createExecDevice } from '@opdiff/backends/exec/device';
import { createHostDevice } from '@opdiff/backends/host/device';
import { parseCase } from '@opdiff/harness/case-id';
import type { Device } from '@opdiff/harness/device';
import { messageOf } from '@opdiff/harness/errors';
import type { OpSpec } from '@opdiff/harness/op-spec';
import { type DrawnCase, drawCase } from '@opdiff/harness/trial/draw';
import { execute } from '@opdiff/harness/trial/execute';
import { judge } from '@opdiff/harness/trial/judge';
import { ALL_OPS } from '@opdiff/ops/index';
import { onTestFinished } from 'vitest';
import { ROOT } from '../support/cli.ts';

/** A device of the client in this process. The CLI would start Python again for each finding. */
export async function startPython(source: string): Promise<Device> {
  const pythonPath = join(ROOT, 'clients/python');
  const specs = Promise.resolve(ALL_OPS);
  const device = await createExecDevice(source, { specs, pythonPath, deviceOf: createHostDevice });
  onTestFinished(() => device.close());
  return device;
}

async function outcomeOf(device: Device, drawn: DrawnCase, kernel: string | undefined): Promise<string> {
  const [support] = await device.support(drawn.spec.name, kernel, [drawn.params]);
  if ('reason' in support) return support.reason;
  const { outputs, damage } = await execute(device, drawn, { kernel });
  const { wrong } = judge(outputs, drawn.expectedFor(outputs, drawn.arithmetic(support.precision, false)));
  return damage[0]?.reason ?? (wrong > 0 ? `${wrong} wrong` : 'pass');
}

/** What comes of the case, for each of its op's kernels. */
export async function outcomesOf(device: Device, specs: readonly OpSpec[], id: string): Promise<object> {
  const drawn = drawCase(parseCase(id, specs), 0);
  const outcomes: Record<string, string> = {};
  for (const { op, name } of device.info.kernels) {
    if (op === drawn.spec.name) outcomes[name ?? op] = await outcomeOf(device, drawn, name).catch(messageOf);
  }
  return outcomes;
}
