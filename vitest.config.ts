import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

// Reading a bundle of certificates can take longer than the rest of Node's start, and the tests start Node about a
// thousand times. Only those that install packages need it: see `ONLINE` in test/support/cli.ts.
process.env.OPDIFF_TEST_CA_CERTS ??= process.env.NODE_EXTRA_CA_CERTS ?? '';
delete process.env.NODE_EXTRA_CA_CERTS;

/** These keep no state in their modules and start no device, so a worker loads the source once for all of them. */
const PURE = ['{harness,ops,reports}/src/**/*.test.ts', 'test/verdicts/*.test.ts'];

export default defineConfig({
  test: {
    projects: [
      { extends: true, test: { name: 'pure', include: PURE, isolate: false } },
      {
        extends: true,
        test: {
          name: 'isolated',
          include: ['{backends,ci,packages/*}/src/**/*.test.ts', 'test/**/*.test.ts'],
          exclude: [...PURE, '**/node_modules/**'],
        },
      },
    ],
    // The default leaves one core free, which on two cores means one file at a time.
    maxWorkers: availableParallelism(),
    // Only a guard against hangs: no test asserts on time.
    testTimeout: 600_000,
    hookTimeout: 600_000,
  },
});
