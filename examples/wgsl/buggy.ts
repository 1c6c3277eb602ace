import { defineBackend, wgsl } from 'opdiff';
import code from './softmax-buggy.wgsl';

export default defineBackend({
  name: 'wgsl-buggy',
  kind: 'webgpu',
  ops: { softmax: wgsl(code, { dispatch: ({ rows }) => Math.ceil(rows / 64) }) },
});
