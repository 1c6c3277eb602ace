import { cpuBackend } from '@opdiff/backends/cpu/index';
import { createHostDevice } from '@opdiff/backends/host/device';
import type { EngineSequence } from '@opdiff/contracts/adapter';
import type { ContractName } from '@opdiff/contracts/budgets';
import { meterHostDevice } from '@opdiff/contracts/meter/host';
import { loadOurEngine } from '@opdiff/contracts/our-engine';
import { Reference } from '@opdiff/contracts/reference';
import { type Outcome, runContract } from '@opdiff/contracts/run';
import type { Subject, SubjectModel } from '@opdiff/contracts/subject';
import { presetModel } from '@opdiff/engine/presets/preset';
import type { Device } from '@opdiff/harness/device';

/** Changes to our own engine on the cpu backend, at any of its levels. */
export interface Variant {
  readonly preset?: string;
  readonly backend?: typeof cpuBackend;
  readonly overrides?: Record<string, number>;
  readonly subject?: Partial<Subject>;
  device?(sound: Device): Partial<Device>;
  model?(sound: Required<SubjectModel>, device: Device): Partial<SubjectModel>;
  sequence?(sound: Required<EngineSequence>, device: Device): Partial<EngineSequence>;
}

/** An object with some members replaced. Getters and methods of the original still see the original. */
function changed<T extends object>(sound: T, changes: Partial<T> = {}): T {
  return new Proxy(sound, {
    get(_, key) {
      const member = Reflect.get(key in changes ? changes : sound, key);
      return typeof member === 'function' ? member.bind(sound) : member;
    },
  });
}

export async function tryVariant(name: ContractName, variant: Variant = {}): Promise<Outcome> {
  const real = await createHostDevice(variant.backend ?? cpuBackend);
  const device = changed(real, variant.device?.(real));
  const model = presetModel({ name: variant.preset ?? 'lfm2-tiny' });
  const load = async (capacity: number) => {
    const sound = (await loadOurEngine(device, model, { capacity })) as Required<SubjectModel>;
    const newSequence = async () => {
      const sequence = (await sound.newSequence()) as Required<EngineSequence>;
      return changed<EngineSequence>(sequence, variant.sequence?.(sequence, device));
    };
    return { ...sound, newSequence, ...variant.model?.(sound, device) };
  };
  const reference = new Reference(model, { device });
  const subject: Subject = { load, meter: meterHostDevice(real), metered: 'host', reference, ...variant.subject };
  return runContract({ name, seed: 0, overrides: variant.overrides }, subject);
}
