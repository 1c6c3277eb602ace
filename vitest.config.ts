import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';
import { plainImports } from './test/support/plain-imports.ts';

// Reading a bundle of certificates can take longer than the rest of Node's start, and the tests start Node about a
// thousand times. Only those that install packages need it: see `ONLINE` in test/support/cli.ts.
process.env.OPDIFF_TEST_CA_CERTS ??= process.env.NODE_EXTRA_CA_CERTS ?? '';
delete process.env.NODE_EXTRA_CA_CERTS;

/** These change no global and load no driver, so a worker loads and compiles the source once for all of them. */
const PURE = [
  '{harness,ops,reports,packages/checkpoints}/src/**/*.test.ts',
  'backends/src/{checker/wgsl,cpu/formats,host}/*.test.ts',
  'ci/src/gate/*.test.ts',
  'test/{conventions,model,verdicts}/*.test.ts',
  'test/contracts/faulty-engines.test.ts',
  'test/{op-docs,outside-values,quants}.test.ts',
];

/** These tests make much short-lived garbage, and the other core is busy too. */
const LESS_GC = [
  '--single-threaded-gc',
  '--min-semi-space-size=32',
  '--max-semi-space-size=32',
  '--initial-old-space-size=256',
];

/** The longest files come first and the unit tests last, so that no core is idle at the end. */
class LongFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ project, moduleId }: TestSpecification): number => {
      if (project.name === 'isolated') return 0;
      if (/(honest|faults|golden)\.test\.ts$/.test(moduleId)) return 1;
      return moduleId.startsWith(`${project.config.root}/test/`) ? 2 : 3;
    };
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig({
  plugins: [plainImports()],
  test: {
    projects: [
      { extends: true, test: { name: 'pure', include: PURE, isolate: false, execArgv: LESS_GC } },
      {
        extends: true,
        test: {
          name: 'isolated',
          include: ['{backends,ci,packages/*}/src/**/*.test.ts', 'test/**/*.test.ts'],
          exclude: [...PURE, '**/node_modules/**'],
        },
      },
    ],
    sequence: { sequencer: LongFirst },
    // The default leaves one core free, which on two cores means one file at a time.
    maxWorkers: availableParallelism(),
    // Only a guard against hangs: no test asserts on time.
    testTimeout: 600_000,
    hookTimeout: 600_000,
  },
});
