import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runForReport, tempFolder } from '../support/cli.ts';
import { printed } from '../support/modules.ts';
import { nativeClient, startClient } from './support.ts';

/** A client that logs its runs, and a function that reads the log. */
function loggingClient(kernel = 'matvec', hello = {}) {
  const log = join(tempFolder(), 'runs.jsonl');
  const lines = () => readFileSync(log, 'utf8').trim().split('\n');
  const source = nativeClient(hello, `log: ${JSON.stringify(log)}, kernel: ${kernel}`);
  return { source, runs: () => lines().map((line) => JSON.parse(line)) };
}

/** Buffers of one f32 each, and products of them. */
function scalarsOn(device) {
  const write = (buffer, value) => device.write(buffer, 0, new Uint8Array(Float32Array.of(value).buffer));
  const make = (value) => {
    const buffer = device.allocate('f32', 4);
    write(buffer, value);
    return buffer;
  };
  const multiply = async (w, x, y) => {
    const view = (buffer, ...shape) => ({ buffer, dtype: 'f32', shape, offset: 0 });
    const operands = { w: view(w, 1, 1), x: view(x, 1), y: view(y, 1) };
    const program = await device.prepare({
      calls: [{ op: 'matvec', params: { rows: 1, cols: 1 }, operands, writes: ['y'] }],
    });
    await device.run(program).finally(() => device.discard(program));
    return new Float32Array((await device.read(y, 0, 4)).buffer)[0];
  };
  return { write, make, multiply };
}

test.each([true, false])('with guards: %s, a kept tensor is never stale, and is freed on release', async (guards) => {
  const { source, runs } = loggingClient('matvec', { guards });
  const device = await startClient(source);
  const { write, make, multiply } = scalarsOn(device);
  const [w, x, y] = [2, 3, 0].map(make);
  expect([await multiply(w, x, y), await multiply(w, x, y)]).toEqual([6, 6]);
  expect(runs().map(({ payloads }) => payloads.length)).toEqual([3, 1]);
  write(w, 5);
  expect(await multiply(w, x, y)).toBe(15);
  // A kept input becomes an output, and then an input again.
  expect([await multiply(w, y, x), await multiply(w, x, y)]).toEqual([75, 375]);
  const { kept } = runs().at(-1).tensors.w;
  expect(runs().at(-1).held).toContain(kept);
  device.release(w);
  expect(await multiply(make(2), x, y)).toBe(150);
  expect(runs().at(-1).held).not.toContain(kept);
});

test('a tensor that came with a run that failed is sent again', async () => {
  const { source, runs } = loggingClient(
    `(t, p) => { if (!globalThis.ran) throw new Error(globalThis.ran = 'no'); matvec(t, p); }`,
  );
  const { make, multiply } = scalarsOn(await startClient(source));
  const [w, x, y] = [2, 3, 0].map(make);
  await expect(multiply(w, x, y)).rejects.toThrow('no');
  expect(await multiply(w, x, y)).toBe(6);
  expect(runs()[0].tensors.w).toMatchObject({ payload: 0, keep: 1 });
});

test('a model sends each weight once', async () => {
  const { source, runs } = loggingClient();
  const outcome = await runForReport(['model', 'qwen3-tiny', '--fill', '--backend', source]);
  expect(outcome.status, printed(outcome)).toBe(0);
  const weights = runs().map(({ tensors }) => tensors.w);
  const sent = weights.filter(({ kept }) => kept === undefined).map(({ keep }) => keep);
  expect(sent).toEqual([...new Set(weights.map(({ keep, kept }) => keep ?? kept))]);
  expect(weights.length).toBeGreaterThan(2 * sent.length);
});
