import { join } from 'node:path';
import { dumpModel } from '@opdiff/core/models/dump';
import { exitStatus } from '@opdiff/harness/report';
import { mapValues, tensorOfValues, valuesOf } from '@opdiff/harness/tensor';
import { describe, expect, test } from 'vitest';
import { tempFolder } from '../support/cli.ts';
import { builtIn, check, compare, failedNames, failures, filled, readTensors, saved, writeTensors } from './support.ts';

const COARSE = /^(input_ids|layers\.\d+\.(mixer|ffn|out|experts|selected)|final_norm|logits|greedy|greedy_logits)$/;

async function stagesOf(model, options = {}) {
  const path = join(tempFolder(), 'stages.safetensors');
  await dumpModel(model, path, { promptLength: 17, ...options }, 0);
  return readTensors(path);
}

async function judged(model, stages, options = {}) {
  const path = join(tempFolder(), 'theirs.safetensors');
  await writeTensors(path, stages);
  return compare({ model, compare: path, ...options });
}

const keeping = (stages, pattern) => [...stages].filter(([name]) => pattern.test(name));
const storedAs = (dtype, stages) =>
  [...stages].map(([name, tensor]) => [
    name,
    tensor.dtype === 'i32' ? tensor : tensorOfValues(dtype, [1, ...tensor.shape], tensor.data),
  ]);
const swap =
  (a, b) =>
  ({ tensors }) => {
    const first = tensors.get(a);
    tensors.set(a, tensors.get(b)).set(b, first);
  };

describe('an engine with a wiring fault is named at the first stage that it wrote after it', () => {
  test.each([
    [
      'qwen3-tiny',
      'layers.1.attn.q_norm',
      'layers.1.mixer',
      swap('model.layers.1.self_attn.q_norm.weight', 'model.layers.1.self_attn.k_norm.weight'),
    ],
    [
      'lfm2-tiny',
      'layers.0.mlp.gate',
      'layers.0.ffn',
      swap('model.layers.0.feed_forward.w1.weight', 'model.layers.0.feed_forward.w3.weight'),
    ],
    [
      'qwen3.5-tiny',
      'layers.1.attn.q_rope',
      'layers.1.mixer',
      ({ config }) => Object.assign(config.rope_parameters, { partial_rotary_factor: 1 }),
    ],
    [
      'deepseek-v4-tiny',
      'layers.1.attn.q',
      'layers.1.selected',
      ({ config }) => Object.assign(config, { rope_scaling: null }),
    ],
  ])('%s: %s, or %s among the coarse stages', async (preset, fine, coarse, fault) => {
    const stages = await stagesOf(await saved(preset, fault));
    expect(failedNames(await judged(preset, stages))[0]).toBe(fine);
    expect(failedNames(await judged(preset, keeping(stages, COARSE)))[0]).toBe(coarse);
  });

  test('an eps of 1e-5 for 1e-6 shows in norms of unit-scale values, and across the feed-forward', async () => {
    const withEps = (rms_norm_eps) => saved('qwen3-tiny', ({ config }) => Object.assign(config, { rms_norm_eps }));
    const [model, stages] = [await withEps(1e-6), await stagesOf(await withEps(1e-5))];
    const errorAt = (report, stage) => failures(report).find(({ name }) => name === stage)?.error;
    expect(errorAt(await judged(model, stages), 'layers.0.attn.q_norm')).toBeLessThan(1e-5);
    expect(errorAt(await judged(model, keeping(stages, COARSE)), 'layers.0.ffn')).toBeLessThan(1e-4);
  });

  test('later stages are not blamed, whether or not they were made from the wrong one', async () => {
    const fault = swap('model.layers.0.mlp.gate_proj.weight', 'model.layers.0.mlp.up_proj.weight');
    const carried = keeping(await stagesOf(await saved('qwen3-tiny', fault)), COARSE);
    expect(failedNames(await judged('qwen3-tiny', carried))).toEqual(['layers.0.ffn', 'logits.end_to_end']);
    const alone = new Map(keeping(await stagesOf('qwen3-tiny'), COARSE));
    alone.set(
      'layers.0.mixer',
      mapValues(alone.get('layers.0.mixer'), (value) => value * 1.001),
    );
    expect(failedNames(await judged('qwen3-tiny', alone))).toEqual(['layers.0.mixer']);
  });
});

describe('what a file may be like', () => {
  test.each(['f32', 'bf16'])('every stage in %s, with a batch axis', async (dtype) => {
    const report = await judged(
      'deepseek-v4-tiny',
      storedAs(dtype, await stagesOf('deepseek-v4-tiny', { generate: 3 })),
    );
    expect(report.results.filter(({ status }) => status !== 'pass')).toEqual([]);
    expect(report.summary.pass).toBeGreaterThan(100);
  });

  test('storing in bf16 does not hide an error of 1%', async () => {
    const stages = new Map(keeping(await stagesOf('qwen3-tiny'), COARSE));
    stages.set(
      'layers.1.ffn',
      mapValues(stages.get('layers.1.ffn'), (value) => value * 1.01),
    );
    expect(failedNames(await judged('qwen3-tiny', storedAs('bf16', stages)))[0]).toBe('layers.1.ffn');
  });

  test('weights rounded to bf16 need --precision, under which a gross fault still shows', async () => {
    const round = ({ tensors }) => {
      for (const [name, { shape, data }] of tensors) tensors.set(name, tensorOfValues('bf16', shape, data));
    };
    const stages = new Map(keeping(await stagesOf(await saved('qwen3-tiny', round)), COARSE));
    expect(failedNames(await judged('qwen3-tiny', stages))[0]).toBe('layers.0.mixer');
    const declared = await judged('qwen3-tiny', stages, { precision: 'bf16' });
    expect([failures(declared), declared.notes.map(({ kind }) => kind)]).toEqual([[], ['wide radius', 'not covered']]);
    stages.set(
      'layers.1.ffn',
      mapValues(stages.get('layers.1.ffn'), (value) => value * 1.25),
    );
    expect(failedNames(await judged('qwen3-tiny', stages, { precision: 'bf16' }))[0]).toBe('layers.1.ffn');
  });

  test('logits alone are judged, and other tensors are listed', async () => {
    const stages = await stagesOf('lfm2-tiny');
    const report = await judged('lfm2-tiny', [
      ...keeping(stages, /^(input_ids|logits)$/),
      ['scratch', stages.get('logits')],
    ]);
    expect(report.results.map(({ name, status }) => `${name} ${status}`)).toEqual([
      'logits pass',
      'logits.end_to_end pass',
    ]);
    expect(report.notes[1].text).toMatch(/name no stage.*: scratch\. Stages have names such as .*layers\.0\./);
    expect(exitStatus(report)).toBe(0);
  });

  test('a file with no stage of a layer and no logits is no pass, and its names get suggestions', async () => {
    const stages = await stagesOf('qwen3-tiny');
    const report = await judged('qwen3-tiny', [
      ...keeping(stages, /^(input_ids|embed.*)$/),
      ...['layer.1.out', 'layers.7.out', 'blk.0.ffn'].map((name) => [name, stages.get('layers.1.out')]),
    ]);
    expect([exitStatus(report), report.summary.pass]).toEqual([3, 1]);
    expect(report.notes.map(({ text }) => text)).toEqual([
      expect.stringContaining('no stage of a layer was judged'),
      expect.stringContaining(`lacks ${stages.size - 2} of the ${stages.size - 1} stages: layers.0.`),
      expect.stringContaining('layer.1.out (nearest: layers.1.out)'),
    ]);
    expect(report.notes[2].text.match(/nearest/g)).toHaveLength(1);
  });

  test('a wrong greedy token or expert fails', async () => {
    const stages = new Map(keeping(await stagesOf('deepseek-v4-tiny', { generate: 4 }), COARSE));
    stages.get('greedy').data[2] ^= 1;
    expect(failedNames(await judged('deepseek-v4-tiny', stages))).toEqual(['greedy']);
    stages.get('layers.1.experts').data[0] = 99;
    stages.get('layers.1.selected').data[50] = 99;
    expect(failedNames(await judged('deepseek-v4-tiny', stages)).slice(0, 2)).toEqual([
      'layers.1.selected',
      'layers.1.experts',
    ]);
  });

  test('a stage of another shape, or a missing prompt, is bad input', async () => {
    const stages = await stagesOf('qwen3-tiny');
    const { shape, ...rest } = stages.get('layers.0.out');
    const transposed = new Map(stages).set('layers.0.out', { ...rest, shape: shape.toReversed() });
    await expect(judged('qwen3-tiny', transposed)).rejects.toThrow(/"layers.0.out" has shape \[48, 17\].*\[17, 48\]/);
    await expect(judged('qwen3-tiny', keeping(stages, /logits/))).rejects.toThrow(/"input_ids" is missing.*--tokens/);
    await expect(judged('qwen3-tiny', stages, { tokens: [1] })).rejects.toThrow(/not the prompt on the command line/);
  });
});

describe('near-ties', () => {
  /** Experts 0 and 1 of layer 1 score alike but for `lead`, and one of them is always the last pick. */
  const tied =
    (lead) =>
    ({ tensors }) => {
      const { data, shape } = tensors.get('layers.1.ffn.gate.weight');
      data.copyWithin(shape[1], 0, shape[1]);
      tensors.get('layers.1.ffn.gate.bias').data.set([0, lead, 9, -9, -9, -9]);
    };

  test('another engine may take either side, whether or not it writes its choice', async () => {
    const model = await saved('deepseek-v4-tiny', tied(-1e-9));
    const stages = keeping(await stagesOf(await saved('deepseek-v4-tiny', tied(1e-9))), COARSE);
    expect(valuesOf((await stagesOf(model)).get('layers.1.experts'))).not.toEqual(
      valuesOf(new Map(stages).get('layers.1.experts')),
    );
    expect((await judged(model, stages)).summary).toMatchObject({ fail: 0, skip: 0 });
    expect(
      failures(
        await judged(
          model,
          stages.filter(([name]) => !name.endsWith('experts')),
        ),
      ),
    ).toEqual([]);
    expect(failedNames(await judged(await saved('deepseek-v4-tiny', tied(-0.01)), stages))[0]).toBe('layers.1.experts');
  });

  test('a backend may take the other side, and is checked to the end', async () => {
    const expert_route = (operands, params, context) => {
      builtIn('expert_route')(operands, params, context);
      if (operands.bias?.[2] === 9) operands.ids.set(operands.ids.map((id) => (id === 0 ? 1 : id)));
    };
    const report = await check(await saved('deepseek-v4-tiny', tied(-1e-9)), filled({ expert_route }));
    expect(report.summary).toMatchObject({ fail: 0, error: 0, skip: 0 });
    expect(report.results.at(-1).name).toBe('logits.whole_model');
  });
});
