// Our own backends, tested as a user's are. Short of the full size, the gate that ends `npm test` runs the other ops.
import { testBackend } from 'opdiff/vitest';

const SAMPLE = { ops: ['matvec', 'paged_attention', 'quantize'], cases: 0, shard: { index: 1, count: 24 } };
const size = process.env.OPDIFF_FULL === '1' ? { level: 'full' } : SAMPLE;

for (const backend of ['cpu', 'webgpu', 'webgl']) {
  await testBackend(backend, { ...size, require: true, startupTimeout: 300_000 });
}
