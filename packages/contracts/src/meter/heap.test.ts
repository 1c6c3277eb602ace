import { expect, test } from 'vitest';
import { measureHeap } from './heap.ts';

/** Windows that change the heap by these amounts, and then by the last for ever. */
function measure(changes: number[]) {
  let heap = 0;
  const run = async () => {
    heap += changes.length > 1 ? changes.shift() : changes[0];
  };
  return measureHeap({ read: () => ({ heap }) }, { prepare: async () => {}, run }, 100_000);
}

test('cold code is not charged for what it stops allocating', async () => {
  expect(await measure([9000, 7000, 5000, 3000])).toMatchObject({ heap: 3000 });
});

test('a collection does not lower the figure, whether it frees all of a window or a part', async () => {
  expect(await measure([64_000, -900_000, 64_000, 2000, 64_000])).toMatchObject({ heap: 64_000 });
});
