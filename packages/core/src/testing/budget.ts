import { COUNTERS, type Counter, type Counts, type DeviceMeter, type Usage } from '@opdiff/contracts/meter/meter';
import { meterWebGlContext } from '@opdiff/contracts/meter/webgl';
import { meterGpuDevice } from '@opdiff/contracts/meter/webgpu';
import { UsageError } from '@opdiff/harness/errors';
import { mustBe, tableOf, validate } from '@opdiff/harness/validate';
import type { MatcherVerdict } from './conform.ts';

/** The most that each counter may gain. Those left out are free. */
export type CounterLimits = Partial<Counts>;
export type Metered = GPUDevice | WebGL2RenderingContext | DeviceMeter;

const BUDGET = tableOf((name, place) => {
  if (!COUNTERS.includes(name as Counter)) throw place.unknown('counter', name, COUNTERS);
  return mustBe('a number', Number.isFinite);
});

function limitsOf(budget: CounterLimits): [Counter, number][] {
  validate(budget, BUDGET, 'the budget');
  const limits = Object.entries(budget);
  if (limits.length === 0) throw new UsageError('the budget is empty: name a counter, such as { readbacks: 1 }');
  return limits as [Counter, number][];
}

function attachMeter(device: unknown): DeviceMeter {
  if ('createCommandEncoder' in Object(device)) return meterGpuDevice(device as GPUDevice);
  if ('readPixels' in Object(device)) return meterWebGlContext(device as WebGL2RenderingContext);
  throw new UsageError('a budget needs the GPUDevice, the WebGL2 context or the meter that the code uses');
}

async function measure(work: () => unknown, device: Metered): Promise<Usage> {
  if ('measure' in Object(device)) return (device as DeviceMeter).measure(work);
  const meter = attachMeter(device);
  try {
    return await meter.measure(work);
  } finally {
    meter.stop();
  }
}

/** Runs `work`, and holds what it did on the device against the budget. */
export async function spending(work: unknown, device: Metered, budget: CounterLimits): Promise<MatcherVerdict> {
  if (typeof work !== 'function') throw new UsageError('a budget needs a function to run: expect(() => step())');
  const limits = limitsOf(budget);
  const { counts, sites } = await measure(() => work(), device);
  const broken = limits.filter(([counter, limit]) => counts[counter] > limit);
  const lines = (broken.length > 0 ? broken : limits).flatMap(([counter, limit]) => [
    `${counter}: ${counts[counter]}, with a budget of ${limit}`,
    ...sites(counter).map((site) => `  from ${site}`),
  ]);
  return { holds: broken.length === 0, text: lines.join('\n') };
}
