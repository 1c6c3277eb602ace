import { checkpointModel } from '@opdiff/engine/load';
import { asRead } from '@opdiff/engine/presets/gguf-metadata';
import { presetFiles, presetModel } from '@opdiff/engine/presets/preset';
import { relativeError } from '@opdiff/harness/program/span';
import { zeroTensor } from '@opdiff/harness/tensor';
import { describe, expect, test } from 'vitest';
import { logitsOf, stagesOf } from './reference-run.ts';
import { inMemory, presetParts, type Tensors } from './support.ts';

const open = (config, tensors: Tensors) => checkpointModel(inMemory(config, tensors));
const doubled = (tensor) => ({ ...tensor, data: tensor.data.map((value) => 2 * value) });

/** The tensors as MLX's converter leaves them. */
function converted(tensors: Tensors, { isQwen35 }): Tensors {
  const entries = [...tensors].map(([name, { dtype, shape, data }]) => {
    const addsOne = isQwen35 && /(layernorm|[qk]_norm|^model\.norm)\.weight$/.test(name);
    const tensor = {
      dtype,
      shape: shape.length === 3 ? [shape[0], shape[2], 1] : shape,
      data: addsOne ? data.map((value) => value + 1) : data,
    };
    return [isQwen35 ? `language_model.${name}` : name, tensor];
  });
  return new Map(entries);
}

describe('an MLX folder', () => {
  test.each(['lfm2-tiny', 'qwen3.5-tiny'])('of %s gives the logits of its source', async (name) => {
    const { config, tensors } = await presetParts(name);
    const isQwen35 = name === 'qwen3.5-tiny';
    const model = open(
      isQwen35 ? { model_type: 'qwen3_5', text_config: config } : config,
      converted(tensors, { isQwen35 }),
    );
    // Adding the 1 rounds in f32.
    expect(relativeError(await logitsOf(model), await logitsOf(presetModel({ name })))).toBeLessThan(1e-6);
  });

  test('has its own head under its prefix', async () => {
    const { config, tensors } = await presetParts('qwen3.5-tiny');
    tensors.set('lm_head.weight', doubled(tensors.get('model.embed_tokens.weight')));
    const model = open({ ...config, tie_word_embeddings: false }, converted(tensors, { isQwen35: true }));
    const expected = (await logitsOf(presetModel({ name: 'qwen3.5' }))).map((logit) => 2 * logit);
    expect(relativeError(await logitsOf(model), expected)).toBeLessThan(1e-6);
  });

  test('is told by its taps, not by its prefix', async () => {
    const { config, tensors } = await presetParts('qwen3.5-tiny');
    const renamed = new Map([...tensors].map(([name, tensor]) => [`language_model.${name}`, tensor]));
    expect(await logitsOf(open(config, renamed))).toEqual(await logitsOf(presetModel({ name: 'qwen3.5' })));
    const taps = 'model.layers.0.linear_attn.conv1d.weight';
    tensors.set(taps, { ...tensors.get(taps), shape: [160, 4] });
    expect(() => open(config, tensors)).toThrow(/conv1d.weight" has shape \[160, 4\]. All layers must/);
  });

  test('of DeepSeek-V4 is refused', async () => {
    const { config } = await presetParts('deepseek-v4-tiny');
    const tensors = new Map([['language_model.model.layers.0.ffn.switch_mlp.up_proj.weight', zeroTensor('f32', [1])]]);
    expect(() => open(config, tensors)).toThrow(/switch_mlp.up_proj.weight" holds experts in MLX's layout/);
  });
});

describe('under the tied flag', () => {
  test.each([
    ['qwen3-tiny', 'lm_head.weight', 'lm_head.weight'],
    ['deepseek-v4-tiny', 'head.weight', 'head.weight'],
    ['deepseek-v4-tiny', 'head.weight', 'lm_head.weight'],
  ])('%s uses its %s, stored as %s', async (name, head, storedAs) => {
    const { config, tensors } = await presetParts(name);
    const renamed = new Map([...tensors].map(([key, tensor]) => [key === head ? storedAs : key, tensor]));
    const model = open({ ...config, tie_word_embeddings: true }, renamed);
    expect(await logitsOf(model)).toEqual(await logitsOf(presetModel({ name })));
  });

  test('a head that equals the embedding, or stands for it, changes nothing', async () => {
    const { config, tensors } = await presetParts('lfm2-tiny');
    const expected = await logitsOf(presetModel({ name: 'lfm2' }));
    tensors.set('lm_head.weight', tensors.get('model.embed_tokens.weight'));
    expect(await logitsOf(open(config, tensors))).toEqual(expected);
    tensors.delete('model.embed_tokens.weight');
    expect(await logitsOf(open(config, tensors))).toEqual(expected);
  });
});

describe('a tensor that nothing reads', () => {
  async function openWith(preset: string, name: string) {
    const { config, tensors } = await presetParts(preset);
    return open(config, tensors.set(name, zeroTensor('f32', [1])));
  }

  test.each([
    ['qwen3-tiny', 'model.layers.1.self_attn.sinks'],
    ['qwen3-tiny', 'model.layers.0.mlp.up_proj.lora_a'],
    ['qwen3-tiny', 'model.layers.0.post_feedforward_layernorm.weight'],
    ['qwen3-tiny', 'model.norm.bias'],
    ['qwen3-tiny', 'model.embed_tokens.scales'],
    ['lfm2-tiny', 'lm_head.bias'],
    ['deepseek-v4-tiny', 'layers.1.ffn.gate.tid2eid'],
    ['deepseek-v4-tiny', 'layers.1.ffn.experts.6.w1.weight'],
  ])('is refused in %s: %s', async (preset, name) => {
    await expect(openWith(preset, name)).rejects.toThrow(`"${name}" would change the maths`);
  });

  test.each([
    ['qwen3-tiny', 'model.layers.0.self_attn.rotary_emb.inv_freq'],
    ['qwen3-tiny', 'model.layers.10.self_attn.q_proj.bias'],
    ['qwen3-tiny', 'v_head.summary.bias'],
    ['qwen3.5-tiny', 'mtp.layers.0.self_attn.q_proj.weight'],
    ['deepseek-v4-tiny', 'mtp.0.head.weight'],
    ['deepseek-v4-tiny', 'layers.0.ffn.gate.bias'],
  ])('is ignored in %s: %s', async (preset, name) => {
    expect((await openWith(preset, name)).config).toEqual(presetModel({ name: preset }).config);
  });
});

describe('Qwen3.5 from GGUF', () => {
  async function openGguf(keys = {}) {
    const { metadata, tensors } = presetFiles({ name: 'qwen3.5-tiny', weightFormat: 'q8_0' });
    const loaded = await Promise.all(tensors.map(async (tensor) => [tensor.name, await tensor.load()]));
    return checkpointModel(inMemory({ ...asRead(metadata), ...keys }, new Map(loaded), 'gguf'));
  }

  test.each(['q', 'k'])("puts the file's eps inside the root of %s_unit", async (name) => {
    const stages = await stagesOf(await openGguf());
    const head = stages[`layers.0.delta.${name}`].slice(0, 16);
    const root = Math.sqrt(head.reduce((sum, value) => sum + value * value, 0.001));
    const expected = head.map((value) => expect.closeTo(value / root, 6));
    expect(stages[`layers.0.delta.${name}_unit`].slice(0, 16)).toEqual(expected);
  });

  test('takes the list of recurrent layers over their period', async () => {
    const keys = { 'qwen35.full_attention_interval': 4, 'qwen35.attention.recurrent_layers': [true, false] };
    expect((await openGguf(keys)).config.layers.map(({ kind }) => kind)).toEqual(['delta', 'attention']);
  });

  test.each([
    [{}, []],
    [{ 'qwen35.rope.dimension_sections': [4, 2, 2, 0] }, [7]],
    [{ 'qwen35.rope.dimension_sections': [1, 1, 1, 1] }, [3, 7]],
  ])('with %j leaves the pairs %j unturned, as llama.cpp does', async (keys, still) => {
    const stages = await stagesOf(await openGguf(keys));
    const [before, after] = ['k_norm', 'k_rope'].map((name) => stages[`layers.1.attn.${name}`].slice(-64));
    expect([...new Array(8).keys()].filter((pair) => before[pair] === after[pair])).toEqual(still);
  });
});
