import { checkStages, type StageCheck } from '@opdiff/harness/program/expect';
import type { Observed } from '@opdiff/harness/program/graph';
import { judgeTensor, type StageVerdict, type TensorVerdict } from '@opdiff/harness/program/judge';
import type { Setting } from '@opdiff/harness/program/setting';
import type { EstimatesByName } from '../carried.ts';
import type { PartWeights } from '../part-weights.ts';
import type { StageResults } from './stage-results.ts';
import type { PartRun } from './stage-source.ts';

/**
 * One pass over another engine's stages, with those that failed left out of the file. Perhaps only the copy of a stage
 * is wrong, and the engine went on from the right values. Nothing is computed until it is asked for.
 */
export class WithoutFailures {
  private readonly estimates: EstimatesByName;
  private readonly checks: Iterator<StageCheck, undefined>;
  private readonly results: StageResults;
  private readonly weights: PartWeights;
  private last: StageCheck | undefined;

  constructor(
    { graph, weights }: Pick<PartRun, 'graph' | 'weights'>,
    start: EstimatesByName,
    observed: Observed,
    setting: Setting,
    results: StageResults,
  ) {
    this.estimates = start;
    this.checks = checkStages(graph, start, observed, setting);
    this.results = results;
    this.weights = weights;
  }

  /** A pass, if the stage fits the right values of what failed before it, and fits them better than the wrong ones. */
  async verdictOn({ stage, got, verdict: asWritten }: StageVerdict): Promise<TensorVerdict | undefined> {
    const check = await this.advanceTo(stage.name);
    const verdict = check && judgeTensor(stage.name, got, check.expected());
    const isFurther = (verdict?.error ?? 0) >= (asWritten.error ?? 0);
    return verdict?.status === 'pass' && !isFurther ? verdict : undefined;
  }

  /** Every value of the pass. */
  async finish(): Promise<EstimatesByName> {
    await this.advanceTo(undefined);
    return this.estimates;
  }

  private async advanceTo(name: string | undefined): Promise<StageCheck | undefined> {
    do {
      const { last } = this;
      const failed = last && this.results.entries.get(last.stage.name)?.status === 'fail';
      // A wrong choice of experts is followed, as everywhere.
      if (failed && last.stage.dtype !== 'i32') this.estimates.set(last.stage.name, last.recomputed());
      if (last?.stage.dtype === 'i32') await this.weights.followEstimates(this.estimates);
      this.last = this.checks.next().value;
    } while (this.last && this.last.stage.name !== name);
    return this.last;
  }
}
