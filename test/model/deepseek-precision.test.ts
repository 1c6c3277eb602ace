import { join } from 'node:path';
import { withModel } from '@opdiff/core/models/open';
import { Stream } from '@opdiff/harness/random';
import { mapValues } from '@opdiff/harness/tensor';
import { describe, expect, test } from 'vitest';
import { tempFolder } from '../support/cli.ts';
import { deepseekStages } from './deepseek-engine.ts';
import { packedPreset, written } from './packed-folders.ts';
import { compare, failedNames, writeTensors } from './support.ts';

const FULL = process.env.OPDIFF_FULL === '1';
const SPARSE_LAYER = { num_hidden_layers: 1, layer_types: ['compressed_sparse_attention'], mlp_layer_types: ['moe'] };
const COARSE = /^(input_ids|layers\.\d+\.(mixer|ffn|out|experts|selected)|logits)$/;

async function judged(keys, { length = 9, seed = 0, kept = /./, precision = 'deepseek', ...habits } = {}) {
  const { packed } = await packedPreset('deepseek-v4-tiny', 'deepseek', { moe_intermediate_size: 32, ...keys });
  const [model, path] = [written(packed), join(tempFolder(), 'theirs.safetensors')];
  const stream = new Stream(`prompt ${seed}`);
  const prompt = Array.from({ length }, (_, index) => (stream.bits(index) >>> 0) % packed.config.vocab_size);
  const stages = await withModel(model, {}, 0, (opened) => deepseekStages(opened, prompt, habits));
  await writeTensors(
    path,
    [...stages].filter(([name]) => kept.test(name)),
  );
  return compare({ model, compare: path, precision });
}

const scaled = (target: string, factor: number) => (stage, tensor) =>
  stage === target ? mapValues(tensor, (value) => value * factor) : tensor;

describe('--precision deepseek', () => {
  test.runIf(FULL)('passes an engine with FP8 activations, which bf16 does not', async () => {
    const { results } = await judged(SPARSE_LAYER, { inPlace: true });
    expect(results.filter(({ name, status }) => status !== 'pass' && !name.endsWith('end_to_end'))).toEqual([]);
    expect(failedNames(await judged(SPARSE_LAYER, { length: 4, precision: 'bf16' }))).toContain('layers.0.attn.q_a');
  });

  test('fails only a packed product that is 6% too large, and a plain one that is 2% too large', async () => {
    const faults = [scaled('layers.0.attn.q_b', 1.06), scaled('layers.0.attn.mid', 1.02)];
    const fault = (stage, tensor) => faults.reduce((x, spoil) => spoil(stage, x), tensor);
    expect(failedNames(await judged(SPARSE_LAYER, { length: 4, inPlace: true, fault }))).toEqual([
      'layers.0.attn.q_b',
      'layers.0.attn.mid',
    ]);
  });

  test.runIf(FULL).each([1, 2, 5, 13, 24, 40])('passes %d tokens, whichever stages are written', async (length) => {
    for (const [seed, kept] of [/./, /./, COARSE, /^(input_ids|layers\.\d+\.out|logits)$/].entries())
      expect(failedNames(await judged({}, { length, seed, kept, inPlace: seed % 2 === 0 }))).toEqual([]);
  });

  test.runIf(FULL).each(['attn.kv', 'attn.context', 'moe.down', 'shared.up'])('names only %s', async (stage) => {
    const fault = scaled(`layers.1.${stage}`, 1.06);
    expect(failedNames(await judged({}, { fault }))).toEqual([`layers.1.${stage}`]);
  });
});
