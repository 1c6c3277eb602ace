// The same engine with a regression that gives the right tokens: it downloads the logits to choose one.
import type { Engine } from 'opdiff';
import { loadModel } from './model.ts';
import { Sequence } from './sequence.ts';

class ChoosesOnHost extends Sequence {
  override async greedy(token: number): Promise<number> {
    const logits = await this.step(token);
    return logits.indexOf(Math.max(...logits));
  }
}

export default {
  name: 'buggy-engine',
  kind: 'webgpu',
  load: ({ device, capacity }) => loadModel(device, capacity, ChoosesOnHost),
} satisfies Engine<'webgpu'>;
