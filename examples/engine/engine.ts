// opdiff contracts --engine examples/engine/engine.ts
import type { Engine } from 'opdiff';
import { loadModel } from './model.ts';

export default {
  name: 'toy-engine',
  kind: 'webgpu',
  load: ({ device, capacity }) => loadModel(device, capacity),
} satisfies Engine<'webgpu'>;
