import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['{harness,ops,backends,reports,ci,packages/*}/src/**/*.test.ts', 'test/**/*.test.ts'],
    // Only a guard against hangs: no test asserts on time.
    testTimeout: 600_000,
    hookTimeout: 600_000,
  },
});
