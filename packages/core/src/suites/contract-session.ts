import { isExecSource } from '@opdiff/backends/exec/source';
import { RemoteDevice } from '@opdiff/backends/remote/remote-device';
import type { ContractOutcome, ContractRequest } from '@opdiff/contracts/run';
import type { Model } from '@opdiff/engine/model';
import type { Device } from '@opdiff/harness/device';
import { messageOf, UsageError } from '@opdiff/harness/errors';
import { defaultLimitMs } from '@opdiff/harness/recorder';
import type { Session } from '@opdiff/harness/session';
import { BUILT_IN_BACKENDS } from '../launch/backends.ts';
import { offerModel } from '../models/transfer.ts';
import type { ContractTask } from '../serve/contract-task.ts';

/** The longest contract reads all weights some 300 times: this allows for 30 MB a second. */
const WEIGHT_BYTES_PER_MS = 100;

/** What a contract runs on. A user's engine that is given no model loads its own. */
export interface Target {
  readonly model?: Model;
  /** Where a user's engine finds it. */
  readonly checkpoint?: string;
}

async function tryOn(
  device: Device,
  request: ContractRequest,
  { model, checkpoint }: Target,
  source: string,
): Promise<ContractOutcome> {
  if (!(device instanceof RemoteDevice)) throw new Error('contracts need a backend in a process of its own');
  const offer = model && offerModel(model);
  const whose = { isUsers: !BUILT_IN_BACKENDS.includes(source), isElsewhere: isExecSource(source) };
  const task: ContractTask = { ...request, model: offer?.outline, checkpoint, ...whose };
  const outcome = (await device.task('contract', task, offer && { tensor: offer.read })) as ContractOutcome;
  const located = (sites: readonly string[]): string[] => [...new Set(sites.map((site) => device.locate(site)))];
  const measures = outcome.measures?.map((measure) => ({ ...measure, sites: measure.sites && located(measure.sites) }));
  return { ...outcome, measures };
}

/** Tries one contract on a backend or an engine. After a throw, a crash or a hang, the next one gets a new device. */
export async function tryContract(
  session: Session,
  request: ContractRequest,
  target: Target,
  timeoutMs: number | undefined,
): Promise<ContractOutcome> {
  const workMs = (target.model?.weightBytes ?? 0) / WEIGHT_BYTES_PER_MS;
  const limitMs = timeoutMs ?? defaultLimitMs('contract', session.info.kind, workMs);
  try {
    return await session.use(limitMs, (device) => tryOn(device, request, target, session.backend.source));
  } catch (error) {
    if (error instanceof UsageError) throw error;
    await session.close(true);
    return { status: 'error', reason: messageOf(error) };
  }
}
