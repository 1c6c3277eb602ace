import { BackendAbsent } from '@opdiff/harness/errors';
import { afterEach, expect, test, vi } from 'vitest';
import { loudSkip } from './loud-skip.ts';

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

test('a skip prints its reason', () => {
  vi.stubEnv('OPDIFF_REQUIRE', undefined);
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  expect(loudSkip('no model')).toBe(true);
  expect(write).toHaveBeenCalledWith('SKIP no model\n');
});

test('OPDIFF_REQUIRE=1 turns it into a failure', () => {
  vi.stubEnv('OPDIFF_REQUIRE', '1');
  expect(() => loudSkip('no model')).toThrow(BackendAbsent);
});
