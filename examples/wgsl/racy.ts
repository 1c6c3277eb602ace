import { defineBackend, wgsl } from 'opdiff';

export default defineBackend({
  kind: 'webgpu',
  ops: {
    rms_norm: wgsl<'rms_norm'>('./rms-norm.wgsl', {
      dispatch: ({ rows }) => rows,
      params: { has_weight: [true], weight_offset: [0] },
      supports: ({ rows }) => rows <= 65_535 || 'one workgroup for each row',
    }),
  },
});
