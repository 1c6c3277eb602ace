import { BackendAbsent } from '@opdiff/harness/errors';

/**
 * For a test that lacks a model or a GPU: prints why it is skipped, and gives `true`. Under `OPDIFF_REQUIRE=1` it
 * throws `BackendAbsent` instead, so that CI cannot pass by skipping.
 */
export function loudSkip(reason: string): true {
  if (process.env.OPDIFF_REQUIRE === '1') throw new BackendAbsent(`${reason} (OPDIFF_REQUIRE=1 forbids the skip)`);
  // Test runners may hide what a skipped test gives to the console.
  process.stderr.write(`SKIP ${reason}\n`);
  return true;
}
