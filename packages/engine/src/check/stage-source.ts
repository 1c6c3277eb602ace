import type { Stage } from '@opdiff/harness/program/graph';
import type { Setting } from '@opdiff/harness/program/setting';
import type { Tensor } from '@opdiff/harness/tensor';
import type { ModelGraph, Part } from '../model.ts';
import type { PartWeights } from '../part-weights.ts';
import type { ModelPass } from './plan.ts';

/** What a source gave for one pass through one part. */
export interface ObservedStages {
  stage(stage: Stage): Tensor | undefined;
  /** The part's output from a run that reuses buffers and captures no stage. */
  readonly uncaptured?: Tensor;
}

export interface PartRun {
  readonly part: Part;
  /** The part as the source runs it. */
  readonly graph: ModelGraph;
  readonly pass: ModelPass;
  readonly weights: PartWeights;
  /** The weights, the inputs, and the state as the source left it. */
  readonly feeds: ReadonlyMap<string, Tensor>;
}

/** A kernel threw, crashed or hung. */
export class StageError extends Error {
  readonly stage: string;
  /** The stages of this pass before it, one of which may be the real cause. */
  readonly before: ReadonlyMap<string, Tensor>;

  constructor(stage: string, reason: string, before: ReadonlyMap<string, Tensor> = new Map()) {
    super(reason);
    this.stage = stage;
    this.before = before;
  }
}

/** What is being judged: a backend, or the stages that another engine wrote. */
export interface StageSource {
  readonly name: string;
  readonly setting: Omit<Setting, 'variables'>;
  graph(part: Part, pass: ModelPass): ModelGraph;
  /** Passes come in order, and one part after another. Rejects with a `StageError`. */
  observe(run: PartRun): Promise<ObservedStages>;
  /** Frees what the last part took. */
  endPart?(): void;
  /** The last position's logits for each pass, from the whole model as it is really run. */
  runWhole?(): Promise<Tensor[]>;
  /** What else a failure may mean. */
  readonly hint?: string;
}
