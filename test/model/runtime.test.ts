import { cpuBackend } from '@opdiff/backends/cpu/index';
import { createHostDevice } from '@opdiff/backends/host/device';
import { seededTokens } from '@opdiff/engine/check/plan';
import { TINY_PRESETS } from '@opdiff/engine/presets/configs';
import { presetModel } from '@opdiff/engine/presets/preset';
import { predict } from '@opdiff/engine/reference';
import { DeviceModel } from '@opdiff/engine/runtime/device-model';
import { relativeError } from '@opdiff/harness/program/span';
import { describe, expect, test, vi } from 'vitest';

async function load(name, options) {
  const device = await createHostDevice(cpuBackend);
  const spies = Object.fromEntries(
    ['allocate', 'release', 'read', 'prepare'].map((method) => [method, vi.spyOn(device, method)]),
  );
  const model = presetModel({ name });
  return { model, spies, loaded: await DeviceModel.load(device, model, options) };
}

describe.each(TINY_PRESETS)('%s', (name) => {
  test('a prompt in chunks, whose rings wrap, and then greedy steps give what the reference gives in one run', async () => {
    const { model, loaded, spies } = await load(name, { capacity: 40, chunk: 3 });
    const prompt = seededTokens(model, 1, 29);
    const expected = await predict(model, prompt, 6);

    const sequence = await loaded.newSequence();
    expect(relativeError(Float64Array.from(await sequence.prefill(prompt)), expected[0].logits)).toBeLessThan(1e-5);
    expect(spies.read).toHaveBeenCalledTimes(1);

    const tokens = [await sequence.readChoice()];
    for (const spy of Object.values(spies)) spy.mockClear();
    while (tokens.length < 6) tokens.push(await sequence.greedy());
    expect(tokens).toEqual(expected.map(({ token }) => token));
    expect(spies.read.mock.calls.map(([, , length]) => length)).toEqual([4, 4, 4, 4, 4]);
    expect([spies.allocate.mock.calls, spies.prepare.mock.calls]).toEqual([[], []]);
  });

  test('embeddings stand for their tokens, and a reset sequence is a new one', async () => {
    const { model, loaded } = await load(name, { capacity: 8 });
    // DeepSeek-V4 routes every frame as token 0.
    const tokens = name.startsWith('deepseek') ? [0, 0, 0] : [7, 0, 130];
    const { hidden } = model.config;
    const [embedding] = model.graph(['embedding'], 1, loaded.room).weights.values();
    const table = (await embedding.load()).data;
    const embeddings = Float32Array.from(
      tokens.flatMap((token) => [...table.subarray(token * hidden, (token + 1) * hidden)]),
    );
    const sequence = await loaded.newSequence();
    const logits = await sequence.prefill(tokens);
    const state = await sequence.readState();
    await sequence.step(5);
    sequence.reset();
    expect(await sequence.prefillFrames(embeddings)).toEqual(logits);
    expect(await sequence.readState()).toEqual(state);
  });
});

test('a full cache is an error that changes nothing', async () => {
  const { loaded } = await load('qwen3.5-tiny', { capacity: 4 });
  const sequence = await loaded.newSequence();
  await sequence.prefill([1, 2, 3]);
  const state = await sequence.readState();
  await expect(sequence.prefill([4, 5])).rejects.toThrow('cache is full');
  expect([sequence.length, await sequence.readState()]).toEqual([3, state]);
  await sequence.step(4);
  await expect(sequence.greedy()).rejects.toThrow('cache is full');
});

test('the captured step equals a direct one, outlives the model, and leaves no buffer behind', async () => {
  const { loaded, spies } = await load('lfm2-tiny', { capacity: 4 });
  const [direct, captured] = [await loaded.newSequence(), await loaded.newSequence()];
  const expected = [await direct.directStep(1), await direct.directStep(2)];
  direct.dispose();
  loaded.dispose();
  expect([await captured.step(1), await captured.step(2)]).toEqual(expected);
  captured.dispose();
  const allocated = spies.allocate.mock.results.map(({ value }) => value);
  expect(spies.release.mock.calls.flat().sort()).toEqual(allocated.sort());
});
