import { cpuBackend } from '@opdiff/backends/cpu/index';
import { createHostDevice } from '@opdiff/backends/host/device';
import { BackendAbsent } from '@opdiff/harness/errors';
import { roundTo } from '@opdiff/harness/float';
import { describe, expect, test } from 'vitest';
import { builtIn, check, failedNames, failures, filled, hostBackend } from './support.ts';

const notPassed = ({ results }) => results.filter(({ status }) => status !== 'pass');

/** The cpu backend with every prepared call changed, as an engine with a wrong binding would have it. */
function rewired(change) {
  const start = async () => {
    const device = await createHostDevice(cpuBackend);
    const prepare = device.prepare.bind(device);
    device.prepare = ({ calls }) => prepare({ calls: calls.map(change) });
    return device;
  };
  return { source: 'cpu', name: 'cpu', start };
}

function roundingMatrixProducts(type) {
  const rounded = (op) => (operands, params, context) => {
    const [w, x] = [operands.w, operands.x].map((values) => values.map((value) => roundTo(type, value)));
    builtIn(op)({ ...operands, w, x }, params, context);
  };
  return { matmul: rounded('matmul'), matvec: rounded('matvec') };
}

describe('a faulty kernel is named at its stage, and later stages are not blamed', () => {
  test('rope that pairs neighbours', async () => {
    const rope = (operands, params, context) =>
      builtIn('rope')(operands, { ...params, pairing: 'interleaved' }, context);
    const report = await check('lfm2-tiny', filled({ rope }), { fill: true });
    expect(failedNames(report)).toEqual(['layers.1.attn.q_rope', 'layers.1.attn.k_rope', 'logits.end_to_end']);
    expect(report.findings).toMatchObject([
      {
        name: 'layers.1.attn.q_rope',
        diagnosis: expect.stringMatching(/pair/),
        repeat: 'opdiff model lfm2-tiny --backend ./mine.ts --fill --seed 0 --prompt-length 5',
      },
    ]);
  });

  test('matvec, which only the steps call', async () => {
    const matvec = (operands, params, context) => {
      builtIn('matvec')(operands, params, context);
      operands.y[params.rows - 1] *= 1 + 1 / 1024;
    };
    const [first] = failures(await check('qwen3-tiny', filled({ matvec })));
    expect(first).toMatchObject({ name: 'layers.0.attn.q_proj', reason: expect.stringContaining('in step 1') });
  });

  test('a convolution that forgets its state', async () => {
    const short_conv = (operands, params, context) =>
      builtIn('short_conv')({ ...operands, state: operands.state.slice() }, params, context);
    const report = await check('qwen3.5-tiny', filled({ short_conv }));
    expect(failedNames(report)).toEqual(['layers.0.delta.conv_state', 'logits.end_to_end']);
  });

  test.each([Number.NaN, Number.NEGATIVE_INFINITY])('%d, after which no stage passes', async (value) => {
    const report = await check('qwen3-tiny', filled({ silu_mul: ({ y }) => y.fill(value) }), { layers: [0] });
    expect(failedNames(report)).toEqual(['layers.0.mlp.hidden', 'logits.end_to_end']);
    const layer = report.results.filter(({ name }) => name.startsWith('layers.0.'));
    const later = layer.slice(layer.findIndex(({ status }) => status === 'fail') + 1);
    const skip = { status: 'skip', reason: expect.stringContaining('NaN or infinity') };
    expect(later).toMatchObject([skip, skip, { name: 'layers.0.end_to_end', status: 'skip' }]);
  });

  test('routing to an expert that does not exist', async () => {
    const expert_route = (operands, params, context) => {
      builtIn('expert_route')(operands, params, context);
      operands.ids[0] = 1000;
    };
    const report = await check('deepseek-v4-tiny', filled({ expert_route }), { layers: [1] });
    expect(failedNames(report)[0]).toBe('layers.1.experts');
    expect(failedNames(report)).not.toContain('layers.1.moe.gate');

    const expert_matmul = () => {
      throw new Error('no such expert');
    };
    const crashed = await check('deepseek-v4-tiny', filled({ expert_route, expert_matmul }), { layers: [1] });
    expect([failedNames(crashed)[0], failedNames(crashed).at(-1)]).toEqual(['layers.1.experts', 'layers.1.moe.gate']);
  });

  test('a kernel that throws', async () => {
    const gated_norm = () => {
      throw new Error('out of registers');
    };
    const report = await check('qwen3.5-tiny', filled({ gated_norm }));
    expect(failures(report)).toMatchObject([
      { name: 'layers.0.delta.gated', status: 'error', reason: expect.stringContaining('out of registers') },
    ]);
    expect(report.results.find(({ name }) => name === 'logits').status).toBe('skip');
  });

  test('a kernel that is right only on a clean buffer fails the untapped run', async () => {
    const rms_norm = (operands, params, context) => {
      const y = new Float32Array(operands.y.length);
      builtIn('rms_norm')({ ...operands, y }, params, context);
      for (let i = 0; i < y.length; i++) operands.y[i] += y[i];
    };
    const report = await check('qwen3-tiny', filled({ rms_norm }), { generate: 1 });
    expect(failedNames(report)[0]).toBe('layers.0.untapped');
  });
});

describe('a wiring fault is named at its stage', () => {
  const swapping = (op, a, b) => (call) =>
    call.op === op ? { ...call, operands: { ...call.operands, [a]: call.operands[b], [b]: call.operands[a] } } : call;

  test.each([
    ['qwen3-tiny', 'layers.0.attn.context', swapping('attention', 'cache_k', 'cache_v')],
    ['qwen3.5-tiny', 'layers.0.delta.state', swapping('gated_delta_rule', 'q', 'k')],
    ['deepseek-v4-tiny', 'layers.1.attn.compressor.pooled', swapping('kv_compress', 'values', 'logits')],
    ['lfm2-tiny', 'positions', (call) => (call.op === 'position_map' ? { ...call, varying: [] } : call)],
  ])('%s at %s', async (model, stage, change) => {
    expect(failedNames(await check(model, rewired(change)))[0]).toBe(stage);
  });
});

describe('conventions are no faults', () => {
  const only = (op, accepts) => ({ [op]: { accepts, run: builtIn(op) } });

  test.each([
    [
      'in place, from theta',
      only('rope', { in_place: [true], frequencies: ['theta'], position_order: ['consecutive'] }),
    ],
    [
      'token-major caches',
      { ...only('attention', { cache_layout: ['token_major'] }), ...only('kv_cache_append_token_major') },
    ],
    ['strided rows at offset 0', only('rms_norm', { strided: [true], offsets: [false] })],
    ['f16 activations in place', only('rms_norm', { act_type: ['f16'], in_place: [true] })],
    ['a bf16 cache', only('kv_cache_append_head_major', { cache_type: ['bf16'] })],
    ['an f16 copy', only('strided_copy', { act_type: ['f16'] })],
  ])('%s', async (_, ops) => {
    const report = await check('qwen3-tiny', filled(ops), { layers: [0] });
    expect(notPassed(report)).toEqual([]);
    expect(report.notes.map(({ kind }) => kind)).toEqual(['filled']);
    for (const op of Object.keys(ops)) expect(report.notes[0].text.split(/[ ,]+/)).not.toContain(op);
  });

  test('matmul stands in for a missing matvec', async () => {
    const { matvec: _, ...ops } = cpuBackend.ops;
    expect(notPassed(await check('lfm2-tiny', hostBackend({ ...cpuBackend, ops })))).toEqual([]);
  });

  test('a kernel that the model cannot use is named', async () => {
    const report = await check('qwen3-tiny', filled(only('matvec', { w_type: ['q4_k'] })), { layers: [0] });
    expect(report.notes).toContainEqual(
      expect.objectContaining({ kind: 'not covered', text: expect.stringContaining('matvec') }),
    );
  });
});

describe('precision', () => {
  test('f16 products fail undeclared, and pass declared', async () => {
    const ops = roundingMatrixProducts('f16');
    expect(failedNames(await check('qwen3-tiny', filled(ops)))[0]).toBe('layers.0.attn.q_proj');
    const declared = await check('qwen3-tiny', filled(ops, { precision: { operands: 'f16' } }));
    expect(notPassed(declared)).toEqual([]);
    expect(declared.results.find(({ name }) => name === 'logits.end_to_end').error).toBeGreaterThan(1e-4);
  });

  test('a role allows for what it names, and for nothing else', async () => {
    const failedUnder = async (precision) =>
      failedNames(await check('qwen3-tiny', filled(roundingMatrixProducts('bf16'), { precision }), { layers: [0] }));
    expect(await failedUnder({ weights: 'bf16', activations: 'bf16' })).toEqual([]);
    expect((await failedUnder({ cache: 'bf16', attention: 'bf16' }))[0]).toBe('layers.0.attn.q_proj');
  });

  test('bf16 products pass through routing and selection', async () => {
    const backend = filled(roundingMatrixProducts('bf16'), { precision: { operands: 'bf16' } });
    const report = await check('deepseek-v4-tiny', backend, { promptLength: 19, layers: [1] });
    expect(failures(report)).toEqual([]);
  });

  test("a span's radius allows for rounded weights as well as rounded activations", async () => {
    const backend = filled(roundingMatrixProducts('bf16'), { precision: { operands: 'bf16' } });
    const { results } = await check('deepseek-v4-tiny', backend, { promptLength: 23, layers: [0, 1] }, 3);
    expect(results.find(({ name }) => name === 'layers.1.end_to_end').ratio).toBeLessThan(0.7);
  });
});

describe('what cannot run is a skip with its reason', () => {
  test('missing ops', async () => {
    const report = await check('qwen3-tiny', hostBackend({ name: 'mine', ops: { rope: builtIn('rope') } }));
    expect(report.summary).toMatchObject({ pass: 0, fail: 0, error: 0 });
    expect(report.results[0].reason).toMatch(/not implemented: .*rms_norm.*--fill/);
  });

  test('an absent backend', async () => {
    const backend = { source: 'webgpu', name: 'webgpu', start: () => Promise.reject(new BackendAbsent('no adapter')) };
    const { results } = await check('qwen3-tiny', backend);
    expect(results).toContainEqual(
      expect.objectContaining({ name: 'layers.1.mixer', status: 'skip', reason: 'no adapter' }),
    );
  });
});
