import type { Graph, Stage } from '@opdiff/harness/program/graph';
import type { JudgeSetting } from '@opdiff/harness/program/judge';
import type { Tensor } from '@opdiff/harness/tensor';
import type { ModelGraph, Part } from '../model.ts';
import type { Pass } from './plan.ts';

/** What a subject gave for one pass through one part. */
export interface Observation {
  stage(stage: Stage): Tensor | undefined;
  /** The part's output from a run in which no stage was collected. */
  readonly untapped?: Tensor;
}

export interface PartRun {
  /** The part as the subject runs it. */
  readonly graph: Graph & Pick<ModelGraph, 'output'>;
  readonly pass: Pass;
  /** The weights, the inputs, and the state as the subject left it. */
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
export interface Subject {
  readonly name: string;
  readonly setting: Omit<JudgeSetting, 'variables'>;
  graph(part: Part, pass: Pass): PartRun['graph'];
  /** Passes come in order, and one part after another. Rejects with a `StageError`. */
  observe(run: PartRun): Promise<Observation>;
  /** Frees what the last part took. */
  endPart?(): void;
  /** The last position's logits for each pass, from the whole model as it is really run. */
  runWhole?(): Promise<Tensor[]>;
  /** What else a failure may mean. */
  readonly hint?: string;
}
