import { expect, test } from 'vitest';
import { sample, timingOf } from './sample.ts';

test('the median and the spread are those worked by hand', () => {
  expect(timingOf([9, 1, 5, 3, 100])).toEqual({ medianMs: 5, minMs: 1, maxMs: 100, spread: (9 - 3) / 5, samples: 5 });
  expect(timingOf([4, 2])).toMatchObject({ medianMs: 3, spread: 1 / 3 });
});

test('the first, slow run is no sample, and samples are for one run', async () => {
  const asked = [];
  const samples = await sample(async (runs) => (asked.push(runs) === 1 ? 5 : runs / 2), { leastMs: 0, maxMs: 0 });
  expect(new Set(samples)).toEqual(new Set([0.5]));
  expect(asked).toEqual([1, ...samples.map(() => 4)]);
});

test('samples from before the device is steady are dropped', async () => {
  let count = 0;
  const samples = await sample(async () => (count++ < 3 ? 90 : 30), { leastMs: 0, maxMs: Infinity });
  expect(new Set(samples)).toEqual(new Set([30]));
});
