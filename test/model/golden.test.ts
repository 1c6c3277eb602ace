import { join } from 'node:path';
import { resolveBackends } from '@opdiff/core/launch/backends';
import { dumpModel } from '@opdiff/core/models/dump';
import { modelSuite } from '@opdiff/core/suites/model';
import { runSuites } from '@opdiff/core/suites/run';
import { relativeError } from '@opdiff/harness/program/span';
import { valuesOf } from '@opdiff/harness/tensor';
import { expect, test } from 'vitest';
import { tempFolder } from '../support/cli.ts';
import { describeGolden, goldenPath } from '../support/golden.ts';
import { compare, failures, readTensors } from './support.ts';

const MODELS = ['hf/lfm2', 'hf/qwen3', 'hf/qwen3_5', 'hf/deepseek_v4', 'gguf/lfm2', 'gguf/qwen3', 'gguf/qwen35'];
const FULL = process.env.OPDIFF_FULL === '1';

const expectedOf = (model: string): string => goldenPath(model, 'expected.safetensors');

describeGolden('models against transformers and llama.cpp', () => {
  test.each(MODELS)('the reference gives every stage and greedy token of %s', async (model) => {
    const expected = await readTensors(expectedOf(model));
    const path = join(tempFolder(), 'stages.safetensors');
    await dumpModel(goldenPath(model), path, { tokens: [...expected.get('input_ids').data], generate: 32 }, 0);
    const dumped = await readTensors(path);

    expect(expected.get('greedy').shape).toEqual([32]);
    for (const [name, tensor] of expected) {
      const got = dumped.get(name);
      expect([got?.dtype, got?.shape], name).toEqual([tensor.dtype, tensor.shape]);
      if (tensor.dtype === 'i32') expect(got.data, name).toEqual(tensor.data);
      else expect(relativeError(valuesOf(got), valuesOf(tensor)), name).toBeLessThan(2e-5);
    }
  });

  test.each(FULL ? MODELS : ['hf/qwen3_5'])('--compare passes the expected stages of %s', async (model) => {
    const report = await compare({ model: goldenPath(model), compare: expectedOf(model) });
    const judged = report.results.filter(({ status }) => status === 'pass').map(({ name }) => name);
    const stages = [...(await readTensors(expectedOf(model))).keys()].filter((name) => name !== 'input_ids');
    expect(failures(report)).toEqual([]);
    expect(judged).toEqual(expect.arrayContaining(stages));
  });

  test('cpu, webgpu and webgl pass against the reference', async () => {
    // The gate runs a tiny model of every family on them.
    const models = FULL ? MODELS : ['gguf/qwen35'];
    const backends = resolveBackends(['cpu', 'webgpu', 'webgl'], {});
    const report = await runSuites({ backends, require: true }, async (context) => {
      for (const model of models) {
        const prompt = [...(await readTensors(expectedOf(model))).get('input_ids').data];
        const options = FULL ? { tokens: prompt, generate: 32 } : { tokens: prompt.slice(0, 3), generate: 1 };
        await (await modelSuite({ ...options, models: [goldenPath(model)] }))(context);
      }
    });
    expect(report.results.filter(({ status }) => status !== 'pass')).toEqual([]);
    expect(report.results.filter(({ name }) => name === 'logits.whole_model')).toHaveLength(3 * models.length);
  });
});
