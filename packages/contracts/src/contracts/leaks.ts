import type { ContractCheck } from '../check.ts';
import { Inapplicable } from '../driver.ts';
import type { Counts, Usage } from '../meter/meter.ts';
import { WARM_LENGTH, warmUp } from '../warm-up.ts';

const TOKENS = 256;

function chargeLiveBytes(check: ContractCheck, counter: string, usage: Usage<unknown, Partial<Counts>>): void {
  const spent = { count: usage.counts.live_bytes, sites: () => usage.sites('live_bytes') };
  check.charge(counter, { ...spent, source: 'live_bytes' }, { most: 0 });
}

/** Gives whether the engine can be disposed of. */
async function decode(check: ContractCheck): Promise<boolean> {
  const { meter } = check.subject;
  const capacity = Math.max(WARM_LENGTH + 1, Math.min(check.context, WARM_LENGTH + TOKENS));
  const count = capacity - WARM_LENGTH;
  if (count < TOKENS) check.omit('tokens', `the model's context has room for only ${count} of the ${TOKENS} tokens`);
  const { result: sequence, counts } = await meter.measure(async () => {
    await check.load(capacity);
    return (await check.newSequence()).need('prefill', 'greedy');
  });
  const warm = await meter.measure(() => warmUp(check, sequence));
  if (counts.live_bytes === 0 && warm.counts.live_bytes === 0) {
    throw new Inapplicable('the engine keeps no memory on the metered device');
  }
  chargeLiveBytes(check, 'grown_bytes', await meter.measure(() => sequence.generate(warm.result, count)));
  const isDisposable = check.model.dispose !== undefined;
  await check.unload();
  return isDisposable;
}

/** Live device bytes stay flat while tokens are generated, and all are freed by dispose. */
export async function leaks(check: ContractCheck): Promise<void> {
  const lifetime = await check.subject.meter.measure(() => decode(check));
  if (lifetime.result) chargeLiveBytes(check, 'leaked_bytes', lifetime);
  else check.omit('dispose', "the engine's model has no dispose()");
}
