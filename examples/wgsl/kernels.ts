import { defineBackend, wgsl } from 'opdiff';
import code from './softmax.wgsl';

// The shader's variables have the names of the op's operands, and its uniform's fields those of the op's params.
export default defineBackend({
  name: 'wgsl-example',
  kind: 'webgpu',
  ops: { softmax: wgsl(code, { dispatch: ({ rows }) => Math.ceil(rows / 64) }) },
});
