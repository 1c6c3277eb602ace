import { expect, test } from 'vitest';
import { importBundled } from '../support/bundled.ts';

const { ALL_OPS, checkFaults, checkNarrowFaults, mutantsOf, NARROW_KINDS, SMALL_CASE_WORK } = await importBundled(
  '@opdiff/ops/index',
  '@opdiff/harness/simulate/mutant',
  '@opdiff/harness/simulate/narrow',
  '@opdiff/harness/simulate/score',
);

const FULL = process.env.OPDIFF_FULL === '1';
/** Short of the full size, the faults that all ops share are shown on these: one op of each kind. */
const WITH_SHARED_FAULTS = ['matvec', 'rope', 'rms_norm', 'silu_mul', 'top_k', 'short_conv', 'paged_kv_write', 'cast'];

const unnamed = (scores) => scores.filter(({ caught, error, fault, namedAs }) => !caught || error || namedAs !== fault);

/** Stops at the first failure, since shrinking a case of 65,537 rows takes seconds. */
async function isCaught(spec, mutant): Promise<boolean> {
  const stop = new AbortController();
  const onTrial = ({ status }) => status === 'fail' && stop.abort();
  const [{ caught, error }] = await checkFaults(spec, { signal: stop.signal, onTrial }, [mutant]);
  return caught && error === undefined;
}

test('the ops that show the shared faults exist', () => {
  expect(ALL_OPS.map(({ name }) => name)).toEqual(expect.arrayContaining(WITH_SHARED_FAULTS));
});

test.each(ALL_OPS)('$name fails each known fault at the default level, and names it', async (spec) => {
  const showsAll = FULL || WITH_SHARED_FAULTS.includes(spec.name);
  const mutants = mutantsOf(spec).filter(({ specific }) => specific || showsAll);
  expect(mutants.filter(({ specific }) => specific)).not.toEqual([]);
  // The small cases settle most faults, at a fraction of the cost.
  for (const { fault, caught } of unnamed(await checkFaults(spec, { maxWork: SMALL_CASE_WORK }, mutants))) {
    const mutant = mutants.find(({ name }) => name === fault);
    if (caught || showsAll) expect(unnamed(await checkFaults(spec, {}, [mutant]))).toEqual([]);
    else expect(await isCaught(spec, mutant), fault).toBe(true);
  }
});

const narrowOps = ALL_OPS.filter(({ name }) => FULL || name === 'activation');

test.each(narrowOps)(
  '$name fails each fault inside a tiled kernel of 16 or 8 bits',
  { timeout: 3_600_000 },
  async (spec) => {
    for (const kind of FULL ? NARROW_KINDS : NARROW_KINDS.slice(0, 1)) {
      expect((await checkNarrowFaults(spec, kind, 0)).filter(({ caught, error }) => !caught || error)).toEqual([]);
    }
  },
);
