/// <reference path="./wgsl-raw.d.ts" />
import { defineBackend, wgsl } from 'opdiff';
import code from './matvec.wgsl?raw';

const WORKGROUP_SIZE = 64;

// Add kernels under `ops`. `npx opdiff list` names the ops, and `npx opdiff list matvec` describes one.
export default defineBackend({
  name: 'my-wgsl',
  kind: 'webgpu',
  ops: {
    // A variable gets the operand of its name, and a uniform's field the param of its name.
    // For other names, add `bind: { src: 'x' }` or `uniforms: ({ cols }) => ({ n: cols })`.
    matvec: wgsl<'matvec'>(code, { dispatch: ({ rows }) => Math.ceil(rows / WORKGROUP_SIZE) }),
  },
});
