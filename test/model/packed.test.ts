import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cpuBackend } from '@opdiff/backends/cpu/index';
import { resolveBackends } from '@opdiff/core/launch/backends';
import { withModel } from '@opdiff/core/models/open';
import { offerModel, receiveModel } from '@opdiff/core/models/transfer';
import { modelSuite } from '@opdiff/core/suites/model';
import { runSuites } from '@opdiff/core/suites/run';
import { UsageError } from '@opdiff/harness/errors';
import { relativeError } from '@opdiff/harness/program/span';
import { Stream } from '@opdiff/harness/random';
import { describe, expect, test } from 'vitest';
import { tempFolder } from '../support/cli.ts';
import { type Folder, packedPreset, written } from './packed-folders.ts';
import { logitsOf } from './reference-run.ts';
import { check, hostBackend } from './support.ts';

const FULL = process.env.OPDIFF_FULL === '1';
const ROOM = { capacity: 1, chunk: 1, cacheLayout: 'head_major' } as const;
const ONE_LAYER = { num_hidden_layers: 1, moe_intermediate_size: 32 };

const opened = (folder: Folder, use = async (model) => model, place?: string) =>
  withModel(written(folder, place), {}, 0, use);

function formatOf(model, stage: string): string {
  const { nodes } = model.graph(model.layers, 1, ROOM);
  return nodes.find(({ outputs }) => outputs.y?.name === stage).params.w_type;
}

const PACKED = [
  ['qwen3-tiny', 'block', { hidden_size: 144, intermediate_size: 130 }, 'layers.0.mlp.up', 'fp8_e4m3_block'],
  ['qwen3-tiny', 'modelopt', {}, 'layers.1.ffn', 'nvfp4_modelopt'],
  // Queries and their gates alternate in one matrix, whose scales are split with it.
  ['qwen3.5-tiny', 'compressed', {}, 'layers.1.attn.gate', 'nvfp4_compressed'],
  ['qwen3.5-tiny', 'block', { head_dim: 128, num_attention_heads: 2 }, 'layers.1.attn.gate', 'fp8_e4m3_block'],
  ['qwen3.5-tiny', 'block', { head_dim: 48 }, 'layers.1.attn.gate', 'f32'],
  ['qwen3-moe-tiny', 'modelopt', { moe_intermediate_size: 16, hidden_size: 32 }, 'layers.1.moe.down', 'nvfp4_modelopt'],
  ['lfm2-tiny', 'channel', {}, 'layers.0.conv.c_unbiased', 'fp8_e4m3_channel'],
  ['lfm2-tiny', 'tensor', {}, 'layers.0.conv.z_unbiased', 'fp8_e4m3_tensor'],
  ['deepseek-v4-tiny', 'deepseek', { moe_intermediate_size: 64 }, 'layers.2.moe.down', 'mxfp4_safetensors'],
  // Two groups in each of two blocks, and then a group across a block's edge.
  [
    'deepseek-v4-tiny',
    'deepseek',
    { ...ONE_LAYER, o_groups: 4, o_lora_rank: 64 },
    'layers.0.attn.mid',
    'fp8_e4m3_block_ue8m0',
  ],
  ['deepseek-v4-tiny', 'deepseek', { ...ONE_LAYER, o_lora_rank: 96 }, 'layers.0.attn.mid', 'f32'],
];

/** The others differ from these in little but their tensors' names. */
const isSplitOrPublished = ([preset, , keys]) => preset === 'qwen3.5-tiny' || keys.num_hidden_layers === 1;

describe('packed weights', () => {
  test.each(FULL ? PACKED : PACKED.filter(isSplitOrPublished))(
    '%s as %s with %j has the logits of its values',
    async (preset, packing, keys, stage, format) => {
      const { packed, plain } = await packedPreset(preset, packing, keys);
      const logits = await opened(packed, async (model) => {
        expect(formatOf(model, stage)).toBe(format);
        // As the contracts get it.
        const { outline, read } = offerModel(model);
        return logitsOf(receiveModel(structuredClone(outline), read));
      });
      expect(relativeError(logits, await opened(plain, logitsOf))).toBeLessThan(1e-12);
    },
  );

  test("a backend's kernels get the codes and their scales", async () => {
    const { packed } = await packedPreset('deepseek-v4-tiny', 'deepseek', ONE_LAYER);
    const { results } = await check(written(packed), hostBackend(cpuBackend), { promptLength: 2 });
    expect(results.filter(({ status }) => status !== 'pass')).toEqual([]);
    expect(results.map(({ name }) => name)).toContain('logits.whole_model');
  });

  test.runIf(FULL).each(PACKED)('%s as %s with %j passes on cpu, webgpu and webgl', async (preset, packing, keys) => {
    const models = [written((await packedPreset(preset, packing, keys)).packed)];
    const backends = resolveBackends(['cpu', 'webgpu', 'webgl'], {});
    const { results } = await runSuites({ backends, require: true }, await modelSuite({ models, promptLength: 5 }));
    expect(results.filter(({ status }) => status !== 'pass')).toEqual([]);
    expect(results.filter(({ name }) => name === 'logits.whole_model')).toHaveLength(3);
  });
});

const UP = 'model.layers.0.mlp.up_proj';
const EXPERT = 'layers.0.ffn.experts.3.w2';

const small = async (packing: string): Promise<Folder> =>
  packing === 'deepseek'
    ? (await packedPreset('deepseek-v4-tiny', packing, ONE_LAYER)).packed
    : (await packedPreset('qwen3-tiny', packing, { ...ONE_LAYER, intermediate_size: 144, head_dim: 4 })).packed;

describe('bad packed input names the file and the key or tensor', () => {
  test.each([
    ['block', `${UP}.weight_scale_inv`, undefined, /is missing/],
    ['block', `${UP}.weight_scale_inv`, { shape: [1, 2] }, /has shape \[1, 2\], but the config implies \[2, 1\]/],
    ['block', `${UP}.weight_scale_inv`, { dtype: 'I32' }, /is I32, but it must be F32 or/],
    ['block', `${UP}.weight`, { dtype: 'I8' }, /is I8, which "quantization_config" does not provide for/],
    ['block', `${UP}.weight`, { shape: [48, 144] }, /has shape \[48, 144\]/],
    ['modelopt', `${UP}.weight_scale_2`, undefined, /is missing/],
    ['modelopt', `${UP}.weight_scale`, { dtype: 'U8' }, /is U8, but it must be F8_E4M3/],
    ['modelopt', `${UP}.weight`, { bytes: new Uint8Array(3) }, /takes 3456 bytes, but it is given 3/],
    ['compressed', `${UP}.weight_global_scale`, undefined, /is missing/],
    ['compressed', `${UP}.weight_zero_point`, { dtype: 'U8', shape: [1], bytes: new Uint8Array(1) }, /would change/],
    ['deepseek', `${EXPERT}.scale`, undefined, /is missing/],
    ['deepseek', `${EXPERT}.scale`, { dtype: 'F8_E4M3' }, /must be F8_E8M0 or U8/],
  ])('%s with a damaged %s', async (packing, name, change, message) => {
    const folder = await small(packing);
    if (change) folder.tensors.set(name, { ...folder.tensors.get(name), ...change });
    else folder.tensors.delete(name);
    const error = await opened(folder).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(UsageError);
    expect(error.message).toContain(`"${name}"`);
    expect(error.message).toMatch(message);
  });

  const group = (weights) => ({ quant_method: 'compressed-tensors', config_groups: { a: { weights } } });

  test.each([
    [undefined, /q_proj.weight" is fp8_e4m3.*"quantization_config"/],
    [{ quant_method: 'gptq' }, /config.json: key "quantization_config.quant_method".*"gptq"/],
    [{ quant_method: 'fp8', weight_block_size: [1, 32] }, /"quantization_config.weight_block_size" is \[1, 32\]/],
    [{ quant_method: 'modelopt', quant_algo: 'NVFP4_AWQ' }, /"quantization_config.quant_algo".*"NVFP4_AWQ"/],
    [{ quant_method: 'compressed-tensors', format: 'pack-quantized' }, /"quantization_config.format" is "pack-q/],
    [group({ type: 'int', num_bits: 8, strategy: 'channel' }), /config_groups.a.weights.type".*"int"/],
    [group({ type: 'float', num_bits: 4, group_size: 32 }), /config_groups.a.weights.group_size" is 32/],
  ])('a quantization_config of %j', async (quantization_config, message) => {
    const { config, tensors } = await small('block');
    await expect(opened({ config: { ...config, quantization_config }, tensors })).rejects.toThrow(message);
  });

  test("ModelOpt's own file stands in for a quantization_config", async () => {
    const [{ config, tensors }, place] = [await small('modelopt'), tempFolder()];
    const withAlgorithm = (quant_algo: string) => {
      writeFileSync(join(place, 'hf_quant_config.json'), JSON.stringify({ quantization: { quant_algo } }));
      return opened({ config: { ...config, quantization_config: undefined }, tensors }, undefined, place);
    };
    expect(formatOf(await withAlgorithm('NVFP4'), 'layers.0.ffn')).toBe('nvfp4_modelopt');
    await expect(withAlgorithm('W4A8_AWQ')).rejects.toThrow(/hf_quant_config.json: key "quantization.quant_algo"/);
  });

  test('packed experts in one stack', async () => {
    const { packed } = await packedPreset('qwen3-moe-tiny', 'block');
    packed.tensors.set('model.layers.1.mlp.experts.down_proj', {
      dtype: 'F8_E4M3',
      shape: [1],
      bytes: new Uint8Array(1),
    });
    await expect(opened(packed)).rejects.toThrow(/experts.down_proj" is a stack of F8_E4M3 experts/);
  });

  test('a scale that is NaN', async () => {
    const folder = await small('deepseek');
    folder.tensors.get('layers.0.attn.wo_b.scale').bytes.fill(255);
    await expect(opened(folder, logitsOf)).rejects.toThrow(/"layers.0.attn.wo_b.weight" and its scales/);
  });

  const VALUES = [0, -1, 4, 16, 0.5, '', 'x', 'block', true, null, [], [128], [[]], {}, { weights: 1 }];
  const TYPES = ['U8', 'I8', 'F8_E4M3', 'F8_E5M2', 'F8_E8M0', 'F16', 'I32', 'F32', 'F4', 'constructor'];
  const placesIn = (holder) =>
    Object.entries(holder).flatMap(([key, value]) => [
      [holder, key],
      ...(value?.constructor === Object ? placesIn(value) : []),
    ]);

  /** One key of the `quantization_config`, or the presence, type or shape of one packed tensor. */
  function damaged(folder: Folder, stream: Stream): Folder {
    const [config, tensors] = [structuredClone(folder.config), new Map(folder.tensors)];
    const name = stream.pick(
      0,
      [...tensors.keys()].filter((key) => /proj\.|\.w\w+\./.test(key)),
    );
    const tensor = tensors.get(name);
    const kind = stream.pick(1, ['key', 'missing', 'type', 'shape']);
    if (kind === 'key') {
      const [holder, key] = stream.pick(2, placesIn(config.quantization_config));
      holder[key] = stream.pick(3, VALUES);
    } else if (kind === 'missing') tensors.delete(name);
    else if (kind === 'type') tensors.set(name, { ...tensor, dtype: stream.pick(2, TYPES) });
    else {
      const shapes = [[], [0], tensor.shape.toReversed(), [1, ...tensor.shape], [tensor.bytes.length]];
      tensors.set(name, { ...tensor, shape: stream.pick(2, shapes) });
    }
    return { config, tensors };
  }

  test.each(['block', 'channel', 'tensor', 'modelopt', 'compressed', 'deepseek'])('any part of %s', async (packing) => {
    const [folder, place, trials] = [await small(packing), tempFolder(), FULL ? 400 : 12];
    let refused = 0;
    for (let trial = 0; trial < trials; trial++) {
      await opened(damaged(folder, new Stream(`${packing}/${trial}`)), FULL ? logitsOf : undefined, place).catch(
        (error) => {
          expect(error, `trial ${trial}`).toBeInstanceOf(UsageError);
          expect(error.message).toContain(place);
          refused++;
        },
      );
    }
    expect(refused).toBeGreaterThan(trials / 3);
  });
});
