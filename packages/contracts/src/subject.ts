import type { BackendKind } from '@opdiff/harness/device';
import type { Precision } from '@opdiff/harness/precision';
import type { EngineModel } from './adapter.ts';
import type { HeapGauge } from './meter/heap.ts';
import type { Awaitable, Counts, Meter } from './meter/meter.ts';
import type { Reference } from './reference.ts';

export interface SubjectModel extends EngineModel {
  /** How many calls of a step go to a user's kernels, which opdiff calls afresh on each run. */
  readonly userCalls?: number;
}

/** An engine under one contract, with the means to watch it. */
export interface Subject {
  load(capacity: number): Awaitable<SubjectModel>;
  readonly meter: Meter<Partial<Counts>>;
  /** Absent if the engine counts for itself. */
  readonly metered?: BackendKind;
  /** Absent if the engine runs in another process. */
  readonly heap?: HeapGauge;
  /** Absent if the engine runs a model of its own. */
  readonly reference?: Reference;
  /** What a user's engine says that it computes in. */
  readonly precision?: Precision['operands'];
}
