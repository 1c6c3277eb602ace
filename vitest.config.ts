import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

// Reading a bundle of certificates can take longer than the rest of Node's start, and the tests start Node about a
// thousand times. Only those that install packages need it: see `ONLINE` in test/support/cli.ts.
process.env.OPDIFF_TEST_CA_CERTS ??= process.env.NODE_EXTRA_CA_CERTS ?? '';
delete process.env.NODE_EXTRA_CA_CERTS;

export default defineConfig({
  test: {
    include: ['{harness,ops,backends,reports,ci,packages/*}/src/**/*.test.ts', 'test/**/*.test.ts'],
    // The default leaves one core free, which on two cores means one file at a time.
    maxWorkers: availableParallelism(),
    // Only a guard against hangs: no test asserts on time.
    testTimeout: 600_000,
    hookTimeout: 600_000,
  },
});
