import { cpuBackend } from '@opdiff/backends/cpu/index';
import type { PagedCapture } from '@opdiff/contracts/adapter';
import { CONTRACT_NAMES, type ContractName } from '@opdiff/contracts/budgets';
import { selfReportedMeter } from '@opdiff/contracts/meter/meter';
import { roundTo } from '@opdiff/harness/float';
import { describe, expect, test } from 'vitest';
import { tryVariant, type Variant } from './support.ts';

const HIDDEN = 64;
const VOCAB = 131;
/** The bytes of lfm2-tiny's convolution state, and of no other buffer of a step: 2 rows of its hidden size. */
const CONV_STATE_BYTES = 2 * HIDDEN * 4;

const argmax = (logits: Float32Array) => logits.indexOf(Math.max(...logits));

const readbackForEachFrame: Variant = {
  sequence: (sound) => ({
    async prefillFrames(frames) {
      let logits = frames;
      for (let at = 0; at < frames.length; at += HIDDEN)
        logits = await sound.prefillFrames(frames.slice(at, at + HIDDEN));
      return logits;
    },
  }),
};

const argmaxOnHost: Variant = { sequence: (sound) => ({ greedy: async (token) => argmax(await sound.step(token)) }) };

function bufferForEachToken(isFreed: boolean): Variant {
  return {
    sequence: (sound, device) => ({
      greedy(token) {
        const buffer = device.allocate('f32', 1024);
        if (isFreed) device.release(buffer);
        return sound.greedy(token);
      },
    }),
  };
}

const frozenPosition: Variant = {
  device(sound) {
    const first = new Map();
    return {
      run(program, variables) {
        if (!first.has(program)) first.set(program, variables);
        return sound.run(program, first.get(program));
      },
    };
  },
};

const sharedConvolutionState: Variant = {
  device(sound) {
    let shared: number | undefined;
    return {
      allocate(dtype, bytes) {
        if (bytes !== CONV_STATE_BYTES) return sound.allocate(dtype, bytes);
        shared ??= sound.allocate(dtype, bytes);
        sound.write(shared, 0, new Uint8Array(bytes));
        return shared;
      },
      release: (buffer) => buffer !== shared && sound.release(buffer),
    };
  },
};

const chunksForgetConvolution: Variant = {
  device(sound) {
    return {
      prepare(program) {
        const call = program.calls.find(({ op }) => op === 'short_conv');
        if (call) sound.write(call.operands.state.buffer, 0, new Uint8Array(CONV_STATE_BYTES));
        return sound.prepare(program);
      },
    };
  },
};

const weightsDieOnRelease: Variant = {
  device: (sound) => ({
    release(buffer) {
      sound.write(buffer, 0, new Uint8Array(4));
      sound.release(buffer);
    },
  }),
};

function paged(change: (sound: PagedCapture, captured: readonly number[]) => PagedCapture['replay']): Variant {
  return {
    model: (sound) => ({
      async capturePaged(paging) {
        const capture = await sound.capturePaged(paging);
        return { ...capture, replay: change(capture, paging.table) };
      },
    }),
  };
}

const FAULTS: [ContractName, string, Variant, RegExp][] = [
  ['prefill_readback', 'a readback for each frame', readbackForEachFrame, /^readbacks: 8, over the budget of 1/],
  [
    'prefill_readback',
    'frames that are a little off',
    {
      sequence: (sound) => ({ prefillFrames: (frames) => sound.prefillFrames(frames.map((x) => roundTo('bf16', x))) }),
    },
    /the logits are wrong/,
  ],
  [
    'prefill_readback',
    'only some logits',
    { sequence: (sound) => ({ prefillFrames: async (frames) => (await sound.prefillFrames(frames)).slice(0, 128) }) },
    /128 logits/,
  ],
  ['prefill_readback', 'frames that do not count', { sequence: () => ({ length: 0 }) }, /length is 0, not 8/],
  [
    'prefill_readback',
    'work that goes past the meter',
    { subject: { meter: selfReportedMeter(() => ({ readbacks: 0, readback_bytes: 0 })) } },
    /Does the engine use the device/,
  ],
  ['steady_decode', 'a buffer for each token', bufferForEachToken(true), /^allocations: 4, over the budget of 0$/],
  ['steady_decode', 'argmax on the host', argmaxOnHost, new RegExp(`^readback_bytes: ${4 * 4 * VOCAB},`)],
  ['device_greedy', 'argmax on the host', argmaxOnHost, new RegExp(`^readback_bytes: ${32 * 4 * VOCAB},`)],
  [
    'device_greedy',
    'the choice of the step before',
    {
      sequence(sound) {
        const choices: number[] = [];
        return { greedy: async (token) => choices.at(Math.max(0, choices.push(await sound.greedy(token)) - 2)) ?? 0 };
      },
    },
    /at step 2 greedy\(\) chose/,
  ],
  ['prefill_steps', 'a frozen position', frozenPosition, /token steps differ/],
  ['prefill_steps', 'chunks that forget the convolution', chunksForgetConvolution, /^chunks of/],
  [
    'prefill_steps',
    'state that depends on the way',
    {
      sequence(sound) {
        const steps = new Float32Array([1]);
        return {
          step(token) {
            steps[0]++;
            return sound.step(token);
          },
          readState: async () => ({ ...(await sound.readState()), steps }),
        };
      },
    },
    /difference of steps/,
  ],
  ['replay', 'a frozen position', frozenPosition, /at position 29 the captured step differs/],
  ['replay', 'a new capture for each step', { sequence: (sound) => ({ step: sound.directStep }) }, /^pipelines: 6,/],
  [
    'replay',
    'logits that never change',
    {
      sequence: () => ({
        step: () => new Float32Array(VOCAB).fill(1),
        directStep: () => new Float32Array(VOCAB).fill(1),
      }),
    },
    /the same logits/,
  ],
  ['replay', 'NaN', { sequence: () => ({ step: () => new Float32Array(VOCAB).fill(Number.NaN) }) }, /gave NaN/],
  [
    'replay',
    'weights that die with their release',
    { ...weightsDieOnRelease, model: () => ({ capturePaged: undefined }) },
    /not kept its weights alive/,
  ],
  [
    'replay',
    'an old block table',
    paged((sound, captured) => (position) => sound.replay(position, captured)),
    /raised no error/,
  ],
  [
    'replay',
    'a refusal after the write',
    paged((sound, captured) => async (position, table) => {
      if (table.join() !== captured.join()) await sound.direct(position, table);
      return sound.replay(position, table);
    }),
    /has changed the cache/,
  ],
  [
    'replay',
    'an untyped refusal',
    paged((sound) => async (position, table) => {
      try {
        return await sound.replay(position, table);
      } catch {
        throw new Error('bad table');
      }
    }),
    /named RequiresRecapture/,
  ],
  ['state', 'shared convolution state', sharedConvolutionState, /an interleaved sequence differs/],
  [
    'state',
    'a reset that clears nothing',
    { device: (sound) => ({ write: (buffer, at, bytes) => bytes.some(Boolean) && sound.write(buffer, at, bytes) }) },
    /a reset sequence differs/,
  ],
  [
    'state',
    'a prefill that runs what fits',
    {
      sequence: (sound) => ({
        prefill: async (tokens) => (await sound.prefill(tokens.slice(0, 1))) && sound.prefill(tokens.slice(1)),
      }),
    },
    /a prefill was refused/,
  ],
  [
    'state',
    'a cache that wraps around',
    { sequence: (sound) => ({ step: async (token) => (sound.length === 10 && sound.reset()) || sound.step(token) }) },
    /a step past the capacity of 10 raised no error/,
  ],
  [
    'leaks',
    'a buffer that stays for each token',
    bufferForEachToken(false),
    new RegExp(`^grown_bytes: ${256 * 1024},`),
  ],
  ['leaks', 'a capture that outlives dispose', { device: () => ({ discard() {} }) }, /^leaked_bytes: \d+,/],
];

describe('a faulty engine is caught', () => {
  test.each(FAULTS)('%s: %s', async (name, _, variant, reason) => {
    expect(await tryVariant(name, variant)).toMatchObject({ status: 'fail', reason: expect.stringMatching(reason) });
  });

  test.each(CONTRACT_NAMES)('%s holds without the fault', async (name) => {
    expect(await tryVariant(name)).toMatchObject({ status: 'pass' });
  });
});

test('kernels that round their operands, and say so, are held to the radius of that precision', async () => {
  const matmul = ({ w, x, y }, { tokens, rows, cols }) => {
    for (let at = 0; at < tokens * rows; at++) {
      const [token, row] = [Math.floor(at / rows), at % rows];
      y[at] = 0;
      for (let col = 0; col < cols; col++) y[at] += w[row * cols + col] * roundTo('f16', x[token * cols + col]);
    }
  };
  const declaring = (precision) => ({
    backend: { ...cpuBackend, ops: { ...cpuBackend.ops, matmul: { run: matmul, precision } } },
  });
  for (const name of ['prefill_readback', 'prefill_steps'] as const) {
    expect(await tryVariant(name, declaring({ operands: 'f16' }))).toMatchObject({ status: 'pass', omissions: [] });
    expect(await tryVariant(name, declaring({ operands: 'f32' }))).toMatchObject({ status: 'fail' });
  }
});

test('a budget can be raised, lowered or added', async () => {
  const raised = await tryVariant('prefill_readback', {
    ...readbackForEachFrame,
    overrides: { readbacks: 8, readback_bytes: 8 * 4 * VOCAB },
  });
  expect(raised.status).toBe('pass');
  const added = await tryVariant('steady_decode', { overrides: { uploads: 3 } });
  expect(added).toMatchObject({ status: 'fail', reason: 'uploads: 4, over the budget of 3' });
});

test('what an engine leaves out is a skip that names it', async () => {
  const noGreedy = await tryVariant('device_greedy', { sequence: () => ({ greedy: undefined }) });
  expect(noGreedy).toEqual({ status: 'skip', reason: "the engine's sequence has no greedy()" });
  const noReset = await tryVariant('state', { sequence: () => ({ reset: undefined }) });
  expect(noReset).toMatchObject({ status: 'pass', omissions: [{ part: 'reset' }] });
});

test('self-reported counts are labelled, and a missing one is a skip', async () => {
  let readbacks = 0;
  const subject = { meter: selfReportedMeter(() => ({ readbacks: readbacks++ })), metered: undefined };
  expect(await tryVariant('prefill_readback', { subject })).toMatchObject({
    status: 'skip',
    reason: expect.stringContaining('does not report readback_bytes'),
    measures: [{ counter: 'readbacks', count: 1, selfReported: true }],
  });
});
