// Runs one contract in the process or page of a backend.
import type { Ask } from '@opdiff/backends/remote/tasks';
import type { HeapGauge } from '@opdiff/contracts/meter/heap';
import { meterHostDevice } from '@opdiff/contracts/meter/host';
import { HostMemory, meterHostMemory } from '@opdiff/contracts/meter/host-memory';
import { type DeviceMeter, selfReportedMeter } from '@opdiff/contracts/meter/meter';
import { meterWebGlContext } from '@opdiff/contracts/meter/webgl';
import { meterGpuDevice } from '@opdiff/contracts/meter/webgpu';
import { loadOurEngine } from '@opdiff/contracts/our-engine';
import { Reference } from '@opdiff/contracts/reference';
import { type ContractOutcome, type ContractRequest, runContract } from '@opdiff/contracts/run';
import type { Subject } from '@opdiff/contracts/subject';
import { settingOfEngine } from '@opdiff/engine/check/engine-precision';
import type { Model } from '@opdiff/engine/model';
import type { Device } from '@opdiff/harness/device';
import { FILLED_KERNEL } from '@opdiff/harness/device';
import type { Tensor } from '@opdiff/harness/tensor';
import type { AnyEngine } from '../load/engine-module.ts';
import { type ModelOutline, receiveModel } from '../models/transfer.ts';
import type { Started } from './start.ts';

export interface ContractTask extends ContractRequest {
  /** Absent if a user's engine runs a model of its own. */
  readonly model?: ModelOutline;
  /** Where a user's engine finds the model. */
  readonly checkpoint?: string;
  /** Whether the backend is a user's. */
  readonly isUsers: boolean;
  /** Whether its kernels run in yet another process, so that the heap here holds only their messages. */
  readonly isElsewhere: boolean;
}

/** A meter on the backend's GPU, if it has one. */
export function gpuMeter({ gpu }: Started): DeviceMeter | undefined {
  return gpu && ('gl' in gpu ? meterWebGlContext(gpu.gl) : meterGpuDevice(gpu.device));
}

function ourSubject(started: Started, model: Model, isUsers: boolean): Subject {
  const { device } = started;
  return {
    load: (capacity) => loadOurEngine(device, model, { capacity, isUsers }),
    meter: gpuMeter(started) ?? meterHostDevice(device),
    metered: device.info.kind,
    reference: new Reference(model, { device }),
  };
}

/** An engine with `counters` is taken at its word. Without a model it runs one of its own. */
function usersSubject(started: Started, engine: AnyEngine, model: Model | undefined, checkpoint?: string): Subject {
  const { kind = 'host', precision = 'f32' } = engine;
  const memory = new HostMemory();
  const watched = engine.counters
    ? { meter: selfReportedMeter(async () => (await engine.counters?.()) ?? {}) }
    : { meter: gpuMeter(started) ?? meterHostMemory(memory), metered: kind };
  return {
    load: (capacity) => engine.load({ capacity, checkpoint, ...(started.gpu ?? { device: memory }) }),
    ...watched,
    reference: model && new Reference(model, settingOfEngine(precision)),
    precision,
  };
}

/** GPU APIs keep their errors until they are asked. */
async function throwPendingErrors(device: Device): Promise<void> {
  const buffer = device.allocate('f32', 4);
  await device.read(buffer, 0, 4);
  device.release(buffer);
}

/** Counts, until it is stopped, the prepared calls of kernels that `--fill` did not add. */
function countOwnCalls(device: Device): { count: number; stop(): void } {
  const { prepare } = device;
  const counter = { count: 0, stop: () => void Object.assign(device, { prepare }) };
  device.prepare = (program) => {
    counter.count += program.calls.filter(({ kernel }) => kernel !== FILLED_KERNEL).length;
    return prepare.call(device, program);
  };
  return counter;
}

export async function runContractTask(
  task: ContractTask,
  started: Started,
  heap: HeapGauge,
  ask: Ask,
): Promise<ContractOutcome> {
  const { device, engine } = started;
  const model = task.model && receiveModel(task.model, (name) => ask('tensor', name) as Promise<Tensor>);
  const ownCalls = countOwnCalls(device);
  const subject = engine
    ? usersSubject(started, engine, model, task.checkpoint)
    : ourSubject(started, model as Model, task.isUsers);
  const outcome = await runContract(task, { ...subject, heap: task.isElsewhere ? undefined : heap }).finally(
    ownCalls.stop,
  );
  await throwPendingErrors(device);
  return { ...outcome, allFilled: ownCalls.count === 0 };
}
