import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ROOT, runForReport, tempFolder } from '../support/cli.ts';
import { printed } from '../support/modules.ts';
import { findPython } from '../support/toolchains.ts';
import { execSource } from './support.ts';

const python = findPython();

/** Runs contracts on the example engine, after `changes` to it. */
async function runEngine(changes: string, ...args: string[]) {
  const source = `import os, time\nfrom engine import *\nfrom opdiff_client import *\n${changes}\nserve_engine(Engine(), "toy")\n`;
  const engine = execSource(python, join(tempFolder({ 'changed.py': source }), 'changed.py'));
  const env = { PYTHONPATH: join(ROOT, 'examples/python') };
  const outcome = await runForReport(['contracts', '--engine', engine, ...args], { env });
  return { ...outcome, results: Object.fromEntries(outcome.report.results.map((result) => [result.name, result])) };
}

const only = (...names: string[]) => names.flatMap((name) => ['--contract', name]);

const REPLAYS = `
Sequence.direct_step = Sequence.step
Model.release_weights = lambda self: None
class Capture:
    def __init__(self, paging):
        self.table, self.size = paging["table"], paging["block_size"]
        self.cache = np.zeros((paging["blocks"], self.size))
    def direct(self, position, table):
        self.cache[table[position // self.size], position % self.size] = position + 1
        return [self.cache[table].sum()]
    def replay(self, position, table):
        if table != self.table: raise RequiresRecapture("another table")
        return self.direct(position, table)
    def read_cache(self): return self.cache
Model.capture_paged = lambda self, paging: Capture(paging)`;

describe.skipIf(python === undefined)('an engine in Python', () => {
  test('meets the contracts on its own word, and what it does not count is a skip', async () => {
    const outcome = await runEngine(REPLAYS);
    const { results } = outcome;
    expect(outcome.status, printed(outcome)).toBe(0);
    for (const name of ['prefill_readback', 'device_greedy', 'prefill_steps', 'replay', 'state', 'leaks']) {
      expect(results[name].status, name).toBe('pass');
    }
    const logits = { counter: 'readback_bytes', count: 96 * 4, budget: 96 * 4, selfReported: true };
    expect(results.prefill_readback.measures).toContainEqual(logits);
    expect(outcome.stdout).toContain('self-reported');
    expect(results.steady_decode).toMatchObject({ status: 'skip', reason: expect.stringContaining('submissions') });
    expect(results['replay.counters']).toMatchObject({ status: 'skip', reason: expect.stringContaining('pipelines') });
    expect(results).not.toHaveProperty(['replay.paged']);
  });

  test('fails for a readback too many, a leak and a cache that overflows', async () => {
    const { results, status } = await runEngine(
      `Sequence.greedy = lambda self, token: self.step(token).argmax()
Sequence.dispose = lambda self: None
Model.new_sequence = lambda self: Sequence(self.embeddings, self.capacity + 2)`,
      ...only('device_greedy', 'leaks', 'state'),
    );
    expect(results.device_greedy).toMatchObject({ status: 'fail', reason: expect.stringContaining('readback_bytes') });
    expect(results.leaks).toMatchObject({ status: 'fail', reason: expect.stringContaining('leaked_bytes') });
    expect(results.state).toMatchObject({ status: 'fail', reason: expect.stringContaining('raised no error') });
    expect(status).toBe(1);
  });

  test.each([
    ['dies', 'os._exit(9)', /status 9.*last words/s],
    ['stalls', 'time.sleep(300)', /hung.*last words/s],
    ['gives no token', '0.5', /0.5 for the "value" of greedy/],
  ])('that %s costs one contract', async (_, misdeed, reason) => {
    const changes = `Sequence.greedy = lambda self, token: print("last words") or ${misdeed}`;
    const { results } = await runEngine(changes, ...only('device_greedy', 'prefill_steps'), '--timeout', '3000');
    expect(results.device_greedy).toMatchObject({ status: 'error', reason: expect.stringMatching(reason) });
    expect(results.prefill_steps.status).toBe('pass');
  });

  test('is broken if it never says hello', async () => {
    const { status, results } = await runEngine('time.sleep(300)', ...only('state'), '--startup-timeout', '300');
    expect(results.state.reason).toContain('no answer within 300 ms');
    expect(status).toBe(3);
  });
});
