import { savePreset, withModel } from '@opdiff/core/models/open';
import { checkpointModel } from '@opdiff/engine/load';
import { asRead } from '@opdiff/engine/presets/gguf-metadata';
import { presetFiles, presetModel } from '@opdiff/engine/presets/preset';
import { elementCount } from '@opdiff/harness/dtype';
import { UsageError } from '@opdiff/harness/errors';
import { Stream } from '@opdiff/harness/random';
import { tensorOfValues, zeroTensor } from '@opdiff/harness/tensor';
import { describe, expect, test } from 'vitest';
import { tempFolder } from '../support/cli.ts';
import { logitsOf } from './reference-run.ts';
import { inMemory, presetParts } from './support.ts';

/** The preset as a checkpoint with these keys changed; `undefined` removes one. */
async function changed(preset, keys, changeTensors = () => {}) {
  const { config, tensors } = await presetParts(preset);
  changeTensors(tensors);
  return checkpointModel(inMemory(JSON.parse(JSON.stringify({ ...config, ...keys })), tensors));
}

describe('other spellings give the same model', () => {
  const yarn = {
    rope_type: 'yarn',
    factor: 16,
    original_max_position_embeddings: 256,
    beta_fast: 8,
    attention_factor: 1,
  };

  test.each([
    ['qwen3-tiny', { rope_parameters: undefined, rope_theta: 1000, rope_scaling: null }],
    ['qwen3-tiny', { rope_parameters: undefined, rope_scaling: { type: 'default', rope_theta: 1000 } }],
    ['qwen3-tiny', { rope_theta: 5, sliding_window: 4, use_sliding_window: false, tie_word_embeddings: undefined }],
    ['qwen3-tiny', { rope_scaling: { type: 'default', rope_type: 'default', rope_theta: 1000 } }],
    ['qwen3-tiny', { architectures: ['FSDPQwen3ForCausalLM'], is_causal: true, per_layer_config: {} }],
    ['qwen3-tiny', { architectures: ['Qwen3Model'], quantization: null }],
    ['lfm2-tiny', { architectures: ['LFM2ForCausalLM'], auto_map: { AutoModel: 'a/b--modeling_lfm2.LFM2Model' } }],
    ['qwen3.5-tiny', { model_type: 'qwen3_5', architectures: undefined, output_gate_type: 'swish' }],
    ['deepseek-v4-tiny', { rope_scaling: {}, rope_parameters: yarn }],
    ['lfm2-tiny', { layer_types: undefined, full_attn_idxs: [1], tie_word_embeddings: false, tie_embedding: true }],
    ['lfm2-tiny', { block_auto_adjust_ff_dim: true, block_ff_dim: 100, block_multiple_of: 32, intermediate_size: 7 }],
    ['lfm2-tiny', { block_auto_adjust_ff_dim: true, intermediate_size: 145, block_ffn_dim_multiplier: null }],
    [
      'qwen3.5-tiny',
      { layer_types: undefined, full_attention_interval: 2, rope_parameters: undefined, rope_theta: 1000 },
    ],
    [
      'deepseek-v4-tiny',
      { layer_types: undefined, compress_ratios: [0, 4, 128, 0], mlp_layer_types: undefined, num_hash_layers: 1 },
    ],
    [
      'deepseek-v4-tiny',
      {
        rope_scaling: undefined,
        rope_theta: 7,
        qk_rope_head_dim: undefined,
        partial_rotary_factor: 0.25,
        rope_parameters: { main: { rope_theta: 1000 }, compress: { ...yarn, rope_theta: 4000 } },
      },
    ],
  ])('%s with %j', async (preset, keys) => {
    expect((await changed(preset, keys)).config).toEqual(presetModel({ name: preset }).config);
  });

  test('a nested text config, with its prefix and other towers', async () => {
    const { config, tensors } = await presetParts('qwen3.5-tiny');
    const nested = new Map(
      [...tensors].map(([name, tensor]) => [name.replace('model.', 'model.language_model.'), tensor]),
    );
    nested
      .set('model.visual.blocks.0.attn.qkv.bias', zeroTensor('f32', [3]))
      .set('mtp.fc.weight', zeroTensor('f32', [3]));
    const top = {
      model_type: 'qwen3_5',
      tie_word_embeddings: true,
      text_config: { ...config, tie_word_embeddings: false },
    };
    expect(await logitsOf(checkpointModel(inMemory(top, nested)))).toEqual(
      await logitsOf(presetModel({ name: 'qwen3.5' })),
    );
  });

  test('DeepSeek-V4 under the names that transformers saves', async () => {
    const { config, tensors } = await presetParts('deepseek-v4-tiny');
    const special = { 'head.weight': 'head.weight', 'embed.weight': 'model.embed_tokens.weight' };
    const resaved = (name) =>
      special[name] ?? `model.${name.replace('hc_head_', 'hc_head.hc_').replace('attn.kv_norm', 'attn.norm')}`;
    const checkpoint = inMemory(config, new Map([...tensors].map(([name, tensor]) => [resaved(name), tensor])));
    expect(await logitsOf(checkpointModel(checkpoint))).toEqual(await logitsOf(presetModel({ name: 'deepseek-v4' })));
  });

  test.each([
    ['deepseek-v4-tiny', 'bf16'],
    ['qwen3-tiny', 'f16'],
    ['lfm2-tiny', 'q8_0'],
    ['qwen3.5-tiny', 'q4_k_m'],
  ])('%s saved in %s', async (model, weightFormat) => {
    const path = await savePreset({ model, weightFormat, seed: 7 }, tempFolder());
    expect(await withModel(path, {}, 0, logitsOf)).toEqual(await withModel(model, { weightFormat }, 7, logitsOf));
  });
});

test.each([
  ['lfm2-350m', 354],
  ['qwen3-0.6b', 596],
  ['qwen3.5-0.8b', 752],
])('%s has the published %d million parameters', (name, millions) => {
  const count = presetFiles({ name }).tensors.reduce((total, { shape }) => total + elementCount(shape), 0);
  expect(Math.round(count / 1e6)).toBe(millions);
});

describe('bad input names the file and the key or tensor', () => {
  test.each([
    ['qwen3-tiny', { model_type: 'gemma' }, /config.json: key "model_type".*"gemma"/],
    ['lfm2-tiny', { attention_bias: true }, /"attention_bias" is true/],
    ['qwen3-tiny', { use_sliding_window: true }, /"use_sliding_window"/],
    ['qwen3-tiny', { layer_types: ['full_attention', 'sliding_attention'] }, /"layer_types".*layer 1/],
    ['qwen3-tiny', { hidden_act: 'gelu' }, /"hidden_act"/],
    ['qwen3-tiny', { quantization_config: { bits: 4 } }, /"quantization_config.quant_method" is missing/],
    ['qwen3-tiny', { rope_scaling: { type: 'dynamic', factor: 4 } }, /"rope_scaling.type".*"dynamic"/],
    [
      'qwen3-tiny',
      { rope_parameters: { rope_type: 'linear' }, rope_scaling: {} },
      /"rope_parameters.factor" is missing/,
    ],
    ['qwen3-tiny', { rope_parameters: { type: 'default', rope_type: 'yarn' } }, /"rope_parameters.rope_type"/],
    ['qwen3-tiny', { rope_scaling: { type: 'default' } }, /"rope_scaling" and "rope_parameters" describe different/],
    ['qwen3-tiny', { rope_parameters: { full_attention: { rope_theta: 5 } } }, /"rope_parameters.full_attention"/],
    ['qwen3-tiny', { is_causal: false }, /"is_causal" is false/],
    ['qwen3-tiny', { use_bidirectional_attention: true }, /"use_bidirectional_attention" is true/],
    ['qwen3-tiny', { architectures: ['Qwen3ForSequenceClassification'] }, /"architectures" names "Qwen3ForSeq/],
    ['qwen3-tiny', { auto_map: { AutoModel: 'own.Qwen3BidirectionalModel' } }, /"auto_map.AutoModel" names/],
    ['qwen3-tiny', { model_file: 'own.py' }, /"model_file"/],
    ['qwen3-tiny', { quantization: { group_size: 64, bits: 4 } }, /"quantization" is/],
    ['qwen3-tiny', { per_layer_config: { 1: { rms_norm_eps: 1 } } }, /"per_layer_config"/],
    ['lfm2-tiny', { architectures: ['Lfm2BidirectionalModel'] }, /"architectures" names "Lfm2BidirectionalModel"/],
    ['lfm2-tiny', { conv_causal: false }, /"conv_causal" is false/],
    ['qwen3.5-tiny', { output_gate_type: 'sigmoid' }, /"output_gate_type"/],
    ['qwen3.5-tiny', { model_type: 'qwen3_5', text_config: { is_causal: false } }, /"text_config.is_causal"/],
    ['deepseek-v4-tiny', { norm_topk_prob: false }, /"norm_topk_prob"/],
    ['deepseek-v4-tiny', { rope_scaling: { type: 'yarn', rope_type: 'default' } }, /"rope_scaling.rope_type"/],
    [
      'deepseek-v4-tiny',
      { rope_scaling: undefined, rope_parameters: { main: {}, compress: { rope_type: 'yarn', factor: 16 } } },
      /"rope_parameters.compress.attention_factor" is not set/,
    ],
    ['qwen3-tiny', { hidden_size: '48' }, /"hidden_size" must be a whole number/],
    ['qwen3-tiny', { num_key_value_heads: 3 }, /no multiple of "num_key_value_heads"/],
    ['qwen3-tiny', { num_key_value_heads: null }, /weights: tensor "model.layers.0.self_attn.k_proj.weight" has shape/],
    ['qwen3-tiny', { num_hidden_layers: 3 }, /tensor "model.layers.2.input_layernorm.weight" is missing/],
    ['lfm2-tiny', { tie_word_embeddings: false }, /tensor "lm_head.weight" is missing/],
    ['lfm2-tiny', { conv_bias: false }, /tensor "model.layers.0.conv.in_proj.bias" would change the maths/],
    ['deepseek-v4-tiny', { scoring_func: 'softmax' }, /"scoring_func"/],
    ['deepseek-v4-tiny', { layer_types: undefined, compress_ratios: [0, 4, 16] }, /"compress_ratios" has 16/],
  ])('%s with %j', async (preset, keys, message) => {
    await expect(changed(preset, keys)).rejects.toThrow(message);
  });

  test('a NaN among the weights, or a hashed expert that does not exist', async () => {
    const spoil = (name, value) => (tensors) => tensors.get(name).data.fill(value, 5, 6);
    const nan = await changed('qwen3-tiny', {}, spoil('model.layers.1.mlp.up_proj.weight', Number.NaN));
    await expect(logitsOf(nan)).rejects.toThrow(/tensor "model.layers.1.mlp.up_proj.weight"/);
    const beyond = await changed('deepseek-v4-tiny', {}, spoil('layers.0.ffn.gate.tid2eid', 6));
    await expect(logitsOf(beyond)).rejects.toThrow(/"layers.0.ffn.gate.tid2eid" holds 6 at element 5/);
  });

  test('GGUF of another architecture, with another rope, or with a bias', () => {
    const { metadata, tensors } = presetFiles({ name: 'qwen3-tiny', weightFormat: 'q8_0' });
    const open = (keys, more = []) =>
      checkpointModel(
        inMemory(
          { ...asRead(metadata), ...keys },
          new Map([...tensors.map((tensor) => [tensor.name, tensor]), ...more]),
          'gguf',
        ),
      );
    expect(() => open({ 'general.architecture': 'gemma' })).toThrow(/"general.architecture".*"gemma"/);
    expect(() => open({ 'qwen3.rope.scaling.type': 'longrope' })).toThrow(/"qwen3.rope.scaling.type"/);
    expect(() => open({ 'qwen3.rope.scaling.attn_factor': 1.2 })).toThrow(/"qwen3.rope.scaling.attn_factor"/);
    expect(() => open({ 'qwen3.attention.causal': false })).toThrow(/"qwen3.attention.causal"/);
    expect(() => open({ 'qwen3.attention.indexer.key_length': 64 })).toThrow(/"qwen3.attention.indexer.key_length"/);
    for (const name of ['output.bias', 'output_norm.bias', 'blk.1.attn_sinks.weight', 'rope_freqs.weight']) {
      expect(() => open({}, [[name, zeroTensor('f32', [1])]])).toThrow(`"${name}" would change the maths`);
    }
    const unused = ['cls.output.weight', 'v.blk.0.attn_q.bias', 'blk.2.nextn.enorm.weight'];
    const ignored = unused.map((name) => [name, zeroTensor('f32', [1])]);
    expect(open({ 'qwen3.pooling_type': 3 }, ignored).layers).toEqual([0, 1]);
    expect(() => open({}, [['blk.0.attn_q.bias', tensorOfValues('f32', [1], [1])]])).toThrow(/"blk.0.attn_q.bias"/);
    expect(open({ 'qwen3.block_count': 3, 'qwen3.nextn_predict_layers': 1 }).layers).toEqual([0, 1]);
  });

  test.each(['lfm2-tiny', 'qwen3.5-tiny', 'deepseek-v4-tiny'])('any key of %s may be damaged', async (preset) => {
    const { config, tensors } = await presetParts(preset);
    const damage = [0, -1, 1, 3, 0.5, 2 ** 24, 1e300, '', 'x', true, null, [], [[]], {}, { main: 1 }];
    const stream = new Stream(preset);
    let refused = 0;
    for (let trial = 0; trial < 120; trial++) {
      const keys = { [stream.pick(2 * trial, Object.keys(config))]: stream.pick(2 * trial + 1, damage) };
      try {
        checkpointModel(inMemory({ ...config, ...keys }, tensors));
      } catch (error) {
        expect(error, JSON.stringify(keys)).toBeInstanceOf(UsageError);
        refused++;
      }
    }
    expect(refused).toBeGreaterThan(60);
  });
});
