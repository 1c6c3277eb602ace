import type { Estimate } from '@opdiff/harness/program/estimate';
import { carriedState, named } from '@opdiff/harness/program/graph';
import { startingEstimates } from '@opdiff/harness/program/propagate';
import type { Tensor } from '@opdiff/harness/tensor';
import { type ModelGraph, RESIDUAL } from './model.ts';

export type EstimatesByName = Map<string, Estimate>;

/** What one run of a model hands on: each pass's residual to the next part, and a part's state to its next pass. */
export class CarriedValues {
  /** By pass. */
  readonly residuals: Estimate[] = [];
  state: EstimatesByName = new Map();

  start(graph: ModelGraph, pass: number, feeds: ReadonlyMap<string, Tensor>): EstimatesByName {
    const carried = new Map(pass === 0 ? [] : this.state);
    if (pass in this.residuals) carried.set(RESIDUAL, this.residuals[pass]);
    return startingEstimates(graph, feeds, carried);
  }

  advance(graph: ModelGraph, pass: number, estimates: EstimatesByName): void {
    this.residuals[pass] = named(estimates, graph.output);
    this.state = carriedState(graph, estimates);
  }
}
