import type { Estimate } from '@opdiff/harness/program/estimate';
import { carriedState, named } from '@opdiff/harness/program/graph';
import { startingEstimates } from '@opdiff/harness/program/propagate';
import type { Tensor } from '@opdiff/harness/tensor';
import { RESIDUAL } from '../model.ts';
import type { PartRun } from './subject.ts';

export type Step = Pick<PartRun, 'graph' | 'pass'>;
export type EstimatesByName = Map<string, Estimate>;

/** What one run of the model hands on: each pass's residual to the next part, and a part's state to its next pass. */
export class Thread {
  private readonly residuals: Estimate[] = [];
  private state: EstimatesByName = new Map();

  start({ graph, pass }: Step, feeds: ReadonlyMap<string, Tensor>): EstimatesByName {
    const carried = new Map(pass.index === 0 ? [] : this.state);
    if (pass.index in this.residuals) carried.set(RESIDUAL, this.residuals[pass.index]);
    return startingEstimates(graph, feeds, carried);
  }

  advance({ graph, pass }: Step, estimates: EstimatesByName): void {
    this.residuals[pass.index] = named(estimates, graph.output);
    this.state = carriedState(graph, estimates);
  }

  /** Goes on from a part's output that someone else computed. */
  resume({ pass }: Step, residual: Tensor): void {
    this.residuals[pass.index] = { center: residual, trust: 'exact' };
  }
}
