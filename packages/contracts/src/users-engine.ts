import { settingOfEngine } from '@opdiff/engine/check/file-stages';
import type { Model } from '@opdiff/engine/model';
import type { OutsideEngine } from './adapter.ts';
import { selfReportedMeter } from './meter/meter.ts';
import { Reference } from './reference.ts';
import type { Subject } from './subject.ts';

/** The model that a user's engine is told to load. */
export interface NamedModel {
  readonly model: Model;
  readonly checkpoint: string;
}

/** A user's engine, taken at its word. Where opdiff can watch it, a real meter and the heap go on top of this. */
export function subjectOfEngine(engine: OutsideEngine, named: NamedModel | undefined): Subject {
  const { precision = 'f32' } = engine;
  return {
    load: (capacity) => engine.load({ capacity, checkpoint: named?.checkpoint }),
    meter: selfReportedMeter(async () => (await engine.counters?.()) ?? {}),
    reference: named && new Reference(named.model, settingOfEngine(precision)),
    precision,
  };
}
