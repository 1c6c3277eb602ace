import { join } from 'node:path';
import { savePreset, withModel } from '@opdiff/core/models/open';
import { checkpointModel } from '@opdiff/engine/load';
import { asRead } from '@opdiff/engine/presets/gguf-metadata';
import { presetFiles, presetModel } from '@opdiff/engine/presets/preset';
import { zeroTensor } from '@opdiff/harness/tensor';
import { describe, expect, test } from 'vitest';
import { tempFolder } from '../support/cli.ts';
import { logitsOf } from './reference-run.ts';
import { inMemory, presetParts, type Tensors } from './support.ts';

const renamed = (tensors: Tensors, from: RegExp, to: string): Tensors =>
  new Map([...tensors].map(([name, tensor]) => [name.replace(from, to), tensor]));

describe('a file that Ollama converted', () => {
  async function ggufParts(name: string) {
    const { metadata, tensors } = presetFiles({ name, weightFormat: 'q8_0' });
    const loaded = await Promise.all(tensors.map(async (tensor) => [tensor.name, await tensor.load()]));
    return { keys: asRead(metadata), tensors: new Map(loaded) as Tensors };
  }
  const open = (keys, tensors: Tensors) => checkpointModel(inMemory(keys, tensors, 'gguf'));

  test('of Qwen3.5 has its own name for a bias, lists its delta layers by their heads, and holds other towers', async () => {
    const { keys, tensors } = await ggufParts('qwen3.5-tiny');
    const theirs = renamed(tensors, /ssm_dt\.bias/, 'ssm_dt');
    for (const name of ['v.blk.0.attn_q.bias', 'mtp.fc.weight']) theirs.set(name, zeroTensor('f32', [1]));
    const theirKeys = {
      ...keys,
      'qwen35.full_attention_interval': undefined,
      'qwen35.attention.head_count_kv': [0, keys['qwen35.attention.head_count_kv']],
      'qwen35.ssm.v_head_reordered': true,
    };
    expect(await logitsOf(open(theirKeys, theirs))).toEqual(await logitsOf(open(keys, tensors)));
    expect(() => open({ ...keys, 'qwen35.ssm.v_head_reordered': false }, theirs)).toThrow('v_head_reordered" is false');
    expect(() => open(keys, new Map([...tensors, ...theirs]))).toThrow('"blk.0.ssm_dt" would change the maths');
  });

  test('of LFM2 has its own name for the final norm, and a nominal width', async () => {
    const { keys, tensors } = await ggufParts('lfm2-tiny');
    const nominal = { ...keys, 'lfm2.feed_forward_length': 12_288 };
    const model = open(nominal, renamed(tensors, /token_embd_norm/, 'output_norm'));
    expect(await logitsOf(model)).toEqual(await logitsOf(open(keys, tensors)));
    expect(() => open(nominal, tensors)).toThrow('the config implies [12288');
  });
});

test('LFM2-VL gives the logits of its text tower', async () => {
  const { config, tensors } = await presetParts('lfm2-tiny');
  const towers = renamed(tensors, /^model\./, 'model.language_model.');
  towers.set('model.vision_tower.vision_model.encoder.layers.0.mlp.fc1.bias', zeroTensor('f32', [1]));
  const top = { model_type: 'lfm2_vl', architectures: ['Lfm2VlForConditionalGeneration'] };
  const open = (keys) => checkpointModel(inMemory({ ...top, text_config: { ...config, ...keys } }, towers));
  expect(await logitsOf(open({}))).toEqual(await logitsOf(presetModel({ name: 'lfm2-tiny' })));
  expect(() => open({ is_causal: false })).toThrow('key "text_config.is_causal" is false');
  expect(() => open({ model_type: 'gemma3_text' })).toThrow('key "text_config.model_type"');
});

test("a user's engine is given the snapshot that a cache leads to, or the weights that were named", async () => {
  const cache = tempFolder();
  const snapshot = await savePreset({ model: 'qwen3-tiny' }, join(cache, 'snapshots/aa'));
  const pathOf = (argument: string) => withModel(argument, {}, 0, async (_model, path) => path);
  expect(await pathOf(cache)).toBe(snapshot);
  expect(await pathOf(join(snapshot, 'model.safetensors'))).toBe(join(snapshot, 'model.safetensors'));
});
