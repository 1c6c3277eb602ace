// Our own backends, tested as a user's are. `npm test` ends with the gate, which runs the whole default level.
import { testBackend } from 'opdiff/vitest';

const size = process.env.OPDIFF_FULL === '1' ? { level: 'full' } : { cases: 0, shard: { index: 1, count: 24 } };

for (const backend of ['cpu', 'webgpu', 'webgl']) {
  await testBackend(backend, { ...size, require: true, startupTimeout: 300_000 });
}
