import { expect, test } from 'vitest';
import { resolveBackends } from './backends.ts';

test('a backend that is named twice runs once', () => {
  const sources = ['cpu', 'examples/host/kernels.ts', 'cpu', './examples/host/kernels.ts'];
  expect(resolveBackends(sources)).toMatchObject([{ name: 'cpu' }, { name: 'kernels', source: sources[1] }]);
});

test('fill gives a module the ops that it lacks, under a name of their own', async () => {
  const device = await resolveBackends(['examples/host/buggy.ts'], { fill: true })[0].start();
  await device.close();
  const namesOf = (wanted) => device.info.kernels.filter(({ op }) => op === wanted).map(({ name }) => name);
  expect(namesOf('matvec')).toEqual([undefined, 'built-in']);
  expect(namesOf('rope')).toEqual(['built-in']);
});

test.runIf(process.env.OPDIFF_FULL === '1')('a 248,320 × 4,096 matrix of f32 goes to a worker and back', async () => {
  const words = new Uint32Array(248_320 * 4096);
  for (let i = 0; i < words.length; i += 1021) words[i] = i;
  const device = await resolveBackends(['cpu'])[0].start();
  try {
    const buffer = device.allocate('f32', words.byteLength);
    device.write(buffer, 0, new Uint8Array(words.buffer));
    expect(Buffer.compare(await device.read(buffer, 0, words.byteLength), new Uint8Array(words.buffer))).toBe(0);
  } finally {
    await device.close();
  }
});
