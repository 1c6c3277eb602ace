import { Inapplicable } from '../driver.ts';
import type { Counts, Usage } from '../meter/meter.ts';
import type { Trial } from '../trial.ts';
import { upToContext, WARM_LENGTH, warmUp } from '../warm-up.ts';

const TOKENS = 256;

function chargeLiveBytes(trial: Trial, counter: string, usage: Usage<unknown, Partial<Counts>>): void {
  const spent = { count: usage.counts.live_bytes, sites: () => usage.sites('live_bytes') };
  trial.charge(counter, { ...spent, source: 'live_bytes' }, { most: 0 });
}

/** Gives whether the engine can be disposed of. */
async function decode(trial: Trial): Promise<boolean> {
  const { meter } = trial.subject;
  const capacity = Math.max(WARM_LENGTH + 1, upToContext(trial, WARM_LENGTH + TOKENS));
  const count = capacity - WARM_LENGTH;
  if (count < TOKENS) trial.omit('tokens', `the model's context has room for only ${count} of the ${TOKENS} tokens`);
  const { result: sequence, counts } = await meter.measure(async () => {
    await trial.load(capacity);
    return (await trial.newSequence()).need('prefill', 'greedy');
  });
  const warm = await meter.measure(() => warmUp(trial, sequence));
  if (counts.live_bytes === 0 && warm.counts.live_bytes === 0) {
    throw new Inapplicable('the engine keeps no memory on the metered device');
  }
  chargeLiveBytes(trial, 'grown_bytes', await meter.measure(() => sequence.generate(warm.result, count)));
  const isDisposable = trial.model.dispose !== undefined;
  await trial.unload();
  return isDisposable;
}

/** Live device bytes stay flat while tokens are generated, and all are freed by dispose. */
export async function leaks(trial: Trial): Promise<void> {
  const lifetime = await trial.subject.meter.measure(() => decode(trial));
  if (lifetime.result) chargeLiveBytes(trial, 'leaked_bytes', lifetime);
  else trial.omit('dispose', "the engine's model has no dispose()");
}
