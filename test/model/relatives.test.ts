/** Llama, Qwen2, the mixtures of experts and scaled ropes. */
import { join } from 'node:path';
import { cpuBackend } from '@opdiff/backends/cpu/index';
import { resolveBackends } from '@opdiff/core/launch/backends';
import { dumpModel } from '@opdiff/core/models/dump';
import { savePreset, withModel } from '@opdiff/core/models/open';
import { contractSuite } from '@opdiff/core/suites/contracts';
import { modelSuite } from '@opdiff/core/suites/model';
import { runSuites } from '@opdiff/core/suites/run';
import { checkpointModel } from '@opdiff/engine/load';
import { asRead } from '@opdiff/engine/presets/gguf-metadata';
import { presetFiles, presetModel } from '@opdiff/engine/presets/preset';
import { UsageError } from '@opdiff/harness/errors';
import { relativeError } from '@opdiff/harness/program/span';
import { Stream } from '@opdiff/harness/random';
import { tensorOfValues, valuesOf, zeroTensor } from '@opdiff/harness/tensor';
import { describe, expect, test } from 'vitest';
import { tempFolder } from '../support/cli.ts';
import { describeGolden, goldenPath } from '../support/golden.ts';
import { logitsOf } from './reference-run.ts';
import { builtIn, check, failures, hostBackend, inMemory, presetParts, readTensors, saved } from './support.ts';

const FULL = process.env.OPDIFF_FULL === '1';
const PRESETS = ['llama', 'llama2', 'qwen2', 'qwen3-yarn', 'qwen3-moe', 'qwen3.5-moe', 'lfm2-moe'];
const PACKED = ['qwen3_fp8', 'qwen3_nvfp4', 'deepseek_v4_packed'];
const GOLDEN = ['llama', 'qwen2', 'qwen3_yarn', 'qwen3_moe', 'qwen3_5_moe', 'lfm2_moe', ...PACKED];

async function changed(preset, keys) {
  const { config, tensors } = await presetParts(preset);
  return checkpointModel(inMemory(JSON.parse(JSON.stringify({ ...config, ...keys })), tensors));
}

function changedGguf(name, keys, more = []) {
  const { metadata, tensors } = presetFiles({ name, weightFormat: 'q8_0' });
  const all = new Map([...tensors.map((tensor) => [tensor.name, tensor]), ...more]);
  return checkpointModel(inMemory({ ...asRead(metadata), ...keys }, all, 'gguf'));
}

/** Replaces each layer's experts by `gate_up_proj` and `down_proj`. */
function fuseExperts({ tensors }, [gate, up, down]): void {
  const starts = [...tensors.keys()].flatMap((name) => name.match(`^.*experts(?=.0.${gate})`) ?? []);
  const stack = (start: string, modules: string[]) => {
    const names = [0, 1, 2, 3, 4].flatMap((expert) => modules.map((module) => `${start}.${expert}.${module}.weight`));
    const [rows, cols] = tensors.get(names[0]).shape;
    const values = names.flatMap((name) => [...tensors.get(name).data]);
    for (const name of names) tensors.delete(name);
    return tensorOfValues('f32', [5, modules.length * rows, cols], values);
  };
  expect(starts).not.toEqual([]);
  for (const start of starts) {
    tensors.set(`${start}.gate_up_proj`, stack(start, [gate, up])).set(`${start}.down_proj`, stack(start, [down]));
  }
}

describeGolden('relatives against transformers', () => {
  test.each(GOLDEN)('the reference gives every stage of %s', async (model) => {
    const expected = await readTensors(goldenPath('relatives', model, 'expected.safetensors'));
    const path = join(tempFolder(), 'stages.safetensors');
    await dumpModel(goldenPath('relatives', model), path, { tokens: [...expected.get('input_ids').data] }, 0);
    const dumped = await readTensors(path);
    for (const [name, tensor] of expected) {
      expect(relativeError(valuesOf(dumped.get(name)), valuesOf(tensor)), name).toBeLessThan(2e-5);
    }
  });

  test.runIf(FULL)('cpu, webgpu and webgl pass against the reference', async () => {
    const backends = resolveBackends(['cpu', 'webgpu', 'webgl'], {});
    const models = GOLDEN.map((model) => goldenPath('relatives', model));
    const report = await runSuites({ backends, require: true }, await modelSuite({ models }));
    expect(report.results.filter(({ status }) => status !== 'pass')).toEqual([]);
    expect(report.results.filter(({ name }) => name === 'logits.whole_model')).toHaveLength(3 * models.length);
  });
});

describe('other storage gives the same model', () => {
  test.each(FULL ? PRESETS : ['llama', 'llama2', 'qwen3.5-moe', 'lfm2-moe'])('%s saved as GGUF', async (model) => {
    const weightFormat = 'q8_0';
    const path = await savePreset({ model, weightFormat }, tempFolder());
    expect(await withModel(path, {}, 0, logitsOf)).toEqual(await withModel(model, { weightFormat }, 0, logitsOf));
  });

  test.each([
    ['qwen3.5-moe', ['gate_proj', 'up_proj', 'down_proj']],
    ['lfm2-moe', ['w1', 'w3', 'w2']],
  ])('%s with fused experts', async (name, modules) => {
    const folder = await saved(name, (parts) => fuseExperts(parts, modules));
    expect(await withModel(folder, {}, 0, logitsOf)).toEqual(await logitsOf(presetModel({ name })));
  });

  test.each([
    ['llama2', { rope_parameters: undefined, rope_theta: 1000, rope_scaling: { type: 'linear', factor: 2 } }],
    ['llama2', { num_key_value_heads: undefined, head_dim: null, pretraining_tp: 2 }],
    ['qwen2', { sliding_window: 4, use_sliding_window: false, max_window_layers: 1 }],
    ['qwen3-moe', { num_experts: undefined, num_local_experts: 5, mlp_only_layers: [], decoder_sparse_step: 1 }],
    [
      'qwen3-yarn',
      { rope_parameters: { type: 'yarn', factor: null, rope_theta: 1000 }, original_max_position_embeddings: 256 },
    ],
  ])('%s with %j', async (name, keys) => {
    expect((await changed(name, keys)).config).toEqual(presetModel({ name }).config);
  });
});

test.each(['llama', 'llama2', 'qwen3-yarn'])('%s runs on a rope kernel that takes no table', async (model) => {
  const rope = { accepts: { frequencies: ['linear', 'yarn', 'llama3'] }, run: builtIn('rope') };
  const backend = hostBackend({ ...cpuBackend, name: 'mine', ops: { ...cpuBackend.ops, rope } });
  const { results } = await check(model, backend, { layers: [0], promptLength: 3 });
  expect(new Set(results.map(({ status }) => status))).toEqual(new Set(['pass']));
});

test.runIf(FULL).each(PRESETS)('%s keeps the contracts', async (model) => {
  const { results } = await runSuites(
    { backends: resolveBackends(['cpu'], {}) },
    await contractSuite({ models: [model] }),
  );
  expect(new Set(results.map(({ status }) => status))).toEqual(new Set(['pass']));
});

test("a vision tower's biases are not the text model's", () => {
  const tower = ['v.blk.0.attn_q.bias', zeroTensor('f32', [1])];
  expect(changedGguf('llama', {}, [tower]).config).toEqual(changedGguf('llama', {}).config);
});

test('a router that leaves out the scale is the first stage to fail', async () => {
  const right = cpuBackend.ops.expert_route;
  const run = (operands, params, ...rest) => builtIn('expert_route')(operands, { ...params, route_scale: 1 }, ...rest);
  const backend = hostBackend({
    ...cpuBackend,
    name: 'mine',
    ops: { ...cpuBackend.ops, expert_route: { ...right, run } },
  });
  expect(failures(await check('lfm2-moe', backend, { layers: [1] }))[0].name).toBe('layers.1.moe.weights');
});

test.each([
  [undefined, 'yarn'],
  [null, 'yarn_untruncated'],
])("YaRN's truncate of %s is read as in transformers", async (truncate, kind) => {
  const { config } = await changed('qwen3-yarn', {
    rope_parameters: { rope_type: 'yarn', factor: 4, truncate },
    rope_scaling: null,
  });
  expect(config.layers[0].rope.scaling.kind).toBe(kind);
});

describe('bad input names the key or tensor', () => {
  test.each([
    ['qwen2', { use_sliding_window: true }, /"use_sliding_window"/],
    ['qwen2', { mlp_bias: true }, /"mlp_bias"/],
    ['llama', { attention_bias: true }, /"model.layers.0.self_attn.q_proj.bias" is missing/],
    ['llama', { rope_interleaved: true }, /"rope_interleaved"/],
    ['llama', { rope_parameters: { rope_type: 'longrope' } }, /"rope_parameters.rope_type".*"longrope"/],
    ['llama', { rope_parameters: { rope_type: 'llama3', factor: 8 } }, /"rope_parameters.low_freq_factor" is missing/],
    ['llama2', { mlp_bias: false }, /"model.layers.0.mlp.gate_proj.bias" would change the maths/],
    ['qwen3-moe', { num_experts_per_tok: 6 }, /"num_experts_per_tok" is 6, but "num_experts" is only 5/],
    ['qwen3-moe', { num_local_experts: 4 }, /"num_local_experts" is 4/],
    ['qwen3-moe', { mlp_only_layers: [1] }, /"model.layers.1.mlp.gate_proj.weight" is missing/],
    ['qwen3-moe', { decoder_sparse_step: 2 }, /"model.layers.0.mlp.gate_proj.weight" is missing/],
    ['qwen3.5-moe', { norm_topk_prob: false }, /"norm_topk_prob"/],
    ['lfm2-moe', { use_expert_bias: false }, /"model.layers.1.feed_forward.expert_bias" would change the maths/],
  ])('%s with %j', async (preset, keys, message) => {
    await expect(changed(preset, keys)).rejects.toThrow(message);
  });

  test.each([
    ['llama', { 'llama.expert_count': 8 }, /"llama.expert_count"/],
    ['qwen3-yarn', { 'qwen3.rope.scaling.yarn_beta_fast': 8 }, /"qwen3.rope.scaling.yarn_beta_fast"/],
    ['qwen3-moe', { 'qwen3moe.expert_count': 4 }, /"blk.0.ffn_gate_exps.weight" has shape \[5, 32, 64\]/],
    ['lfm2-moe', { 'lfm2moe.expert_gating_func': 3 }, /"lfm2moe.expert_gating_func"/],
  ])('GGUF of %s with %j', (preset, keys, message) => {
    expect(() => changedGguf(preset, keys)).toThrow(message);
  });

  test('a stack of packed experts', async () => {
    const { config, tensors } = await presetParts('qwen3-moe');
    fuseExperts({ tensors }, ['gate_proj', 'up_proj', 'down_proj']);
    tensors.set('model.layers.0.mlp.experts.down_proj_scale_inv', zeroTensor('f32', [5, 1, 1]));
    expect(() => checkpointModel(inMemory(config, tensors))).toThrow(/experts.down_proj" is a packed stack/);
  });

  test('experts that are stored twice', () => {
    const fused = ['blk.0.ffn_gate_up_exps.weight', zeroTensor('q8_0', [5, 64, 64])];
    expect(() => changedGguf('qwen3-moe', {}, [fused])).toThrow(/"blk.0.ffn_gate_exps.weight" hold the same expert/);
  });

  test.each(['llama', 'qwen3-moe', 'lfm2-moe'])('any key of %s may be damaged', async (name) => {
    const { config, tensors } = await presetParts(name);
    const { metadata } = presetFiles({ name, weightFormat: 'q8_0' });
    const damage = [0, -1, 1, 3, 0.5, 2 ** 24, 1e300, '', 'x', true, null, [], [[]], {}];
    const stream = new Stream(name);
    let refused = 0;
    for (let trial = 0; trial < (FULL ? 400 : 24); trial++) {
      const isGguf = trial % 2 === 1;
      const keys = {
        [stream.pick(2 * trial, Object.keys(isGguf ? metadata : config))]: stream.pick(2 * trial + 1, damage),
      };
      try {
        if (isGguf) changedGguf(name, keys);
        else checkpointModel(inMemory({ ...config, ...keys }, tensors));
      } catch (error) {
        expect(error, JSON.stringify(keys)).toBeInstanceOf(UsageError);
        refused++;
      }
    }
    expect(refused).toBeGreaterThan(12);
  });
});
