import { CarriedValues } from '@opdiff/engine/carried';
import type { Model, Part } from '@opdiff/engine/model';
import { entryFor, feedsOf, type Prompt, positionsIn } from '@opdiff/engine/prompt';
import { loadWeights } from '@opdiff/engine/reference';
import { fitterFor, roomFor } from '@opdiff/engine/runtime/device-model';
import { type Device, isGpu } from '@opdiff/harness/device';
import type { Estimate } from '@opdiff/harness/program/estimate';
import type { Fitter } from '@opdiff/harness/program/fit';
import { estimateStages } from '@opdiff/harness/program/propagate';
import type { Setting } from '@opdiff/harness/program/setting';
import type { Tensor } from '@opdiff/harness/tensor';

/** Whose arithmetic the radii allow for: a backend's kernels, or what an engine declares. */
export type ArithmeticSource = { readonly device: Device } | Pick<Setting, 'precision' | 'activations'>;

export interface Expectation {
  /** The last position's, for each run. */
  readonly logits: readonly Estimate[];
  /** After the last run, by the names that our engine gives it. */
  readonly state: ReadonlyMap<string, Estimate>;
}

/** A model in float64, with the spread that near-ties and low precision give. It holds one part's weights at a time. */
export class Reference {
  readonly model: Model;
  private readonly device: Device | undefined;
  private readonly fitter: Fitter | undefined;
  private readonly setting: Omit<Setting, 'variables'>;

  constructor(model: Model, source: ArithmeticSource) {
    this.model = model;
    this.device = 'device' in source ? source.device : undefined;
    this.fitter = this.device && fitterFor(this.device);
    this.setting = 'device' in source ? { gpu: isGpu(source.device.info) } : { ...source, source: 'engine' };
  }

  /** One sequence that takes these runs in turn. All are tokens, or all are frames. */
  async expect(runs: readonly Prompt[], capacity: number): Promise<Expectation> {
    const room = roomFor(this.model, this.device, { capacity });
    const carried = new CarriedValues();
    const state = new Map<string, Estimate>();
    for (const part of [entryFor(runs[0]), ...this.model.layers, 'last_head'] satisfies Part[]) {
      const weights = new Map<string, Tensor>();
      let position = 0;
      for (const [run, prompt] of runs.entries()) {
        const tokens = positionsIn(this.model, prompt);
        const written = this.model.graph([part], tokens, room);
        const graph = (await this.fitter?.fit(written)) ?? written;
        const feeds = new Map([...(await loadWeights(graph, weights)), ...feedsOf(this.model, prompt)]);
        const setting = { ...this.setting, variables: { cache_len: position } };
        const estimates = estimateStages(graph, carried.start(graph, run, feeds), () => undefined, setting);
        carried.advance(graph, run, estimates);
        position += tokens;
      }
      for (const [name, estimate] of carried.state) state.set(name.replace(/\.before$/, ''), estimate);
    }
    return { logits: carried.residuals, state };
  }
}
