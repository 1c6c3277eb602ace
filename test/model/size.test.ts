import { join } from 'node:path';
import { dumpModel } from '@opdiff/core/models/dump';
import { runSuites } from '@opdiff/core/suites/run';
import { checkBackends } from '@opdiff/engine/check/check-backends';
import { seededInput } from '@opdiff/engine/check/layer-input';
import { CheckPlan } from '@opdiff/engine/check/plan';
import { checkpointModel } from '@opdiff/engine/load';
import { predict } from '@opdiff/engine/reference';
import { mapValues, tensorOfValues } from '@opdiff/harness/tensor';
import { beforeEach, describe, expect, test } from 'vitest';
import { tempFolder } from '../support/cli.ts';
import {
  builtIn,
  check,
  compare,
  failedNames,
  filled,
  inMemory,
  presetParts,
  readTensors,
  type Tensors,
  writeTensors,
} from './support.ts';

const MODEL = 'deepseek-v4-tiny';
const EXPERTS = 6;

/** The tiny model, and the names of the tensors that are read from it. */
async function watched(change = () => {}) {
  const parts = await presetParts(MODEL);
  change(parts);
  const checkpoint = inMemory(parts.config, parts.tensors);
  const reads: string[] = [];
  const read = (name) => reads.push(name) && checkpoint.read(name);
  return { model: checkpointModel({ ...checkpoint, read }), reads };
}

const expertsIn = (reads) =>
  reads.flatMap((name) => /layers\.1\.ffn\.experts\.(\d+)\.w1/.exec(name)?.[1] ?? []).map(Number);

/** Layer 1 alone, for one token and a step. */
async function checkLayer(ops, change?) {
  const { model, reads } = await watched(change);
  const plan = new CheckPlan(model, [3], [4], [1], seededInput(model, 0));
  const report = await runSuites({ backends: [filled(ops)] }, async (context) => {
    await checkBackends(context, { plan, order: 0, argument: MODEL, flags: {} });
  });
  return { report, reads };
}

/** Routes with `shift` added to the bias of each expert, and notes what it chose. */
function routing(shift, chosen = new Set()) {
  const expert_route = (operands, params, context) => {
    builtIn('expert_route')({ ...operands, bias: operands.bias.map((bias, id) => bias + shift(id)) }, params, context);
    for (const id of operands.ids) chosen.add(id);
  };
  return { expert_route };
}

describe('only the experts that are chosen are read', () => {
  test('by the reference', async () => {
    const { model, reads } = await watched();
    let chosen = [];
    await predict(model, [3], 0, ({ name }, { data }) => {
      if (name === 'layers.1.experts') chosen = [...data];
    });
    expect(expertsIn(reads)).toEqual(chosen);
    expect(chosen).toHaveLength(2);
  });

  test('by a check, once each, and nothing outside its layer', async () => {
    const chosen = new Set();
    const { report, reads } = await checkLayer(routing(() => 0, chosen));
    expect(report.results.filter(({ status }) => status !== 'pass')).toEqual([]);
    expect(expertsIn(reads)).toEqual([...chosen]);
    expect(chosen.size).toBeLessThan(EXPERTS);
    expect(reads.filter((name) => !name.startsWith('layers.1.'))).toEqual([]);
  });

  test('a backend may take the other side of a tie', async () => {
    const tieAll = ({ tensors }) => {
      for (const name of ['layers.1.ffn.gate.weight', 'layers.1.ffn.gate.bias'])
        tensors.set(
          name,
          mapValues(tensors.get(name), () => 0),
        );
    };
    const chosen = new Set();
    const { report, reads } = await checkLayer(
      routing((id) => (id < 4 ? 0 : 1e-7), chosen),
      tieAll,
    );
    expect([...chosen].sort()).toEqual([4, 5]);
    expect(report.results.filter(({ status }) => status !== 'pass')).toEqual([]);
    expect(expertsIn(reads).sort()).toEqual([4, 5]);
  });

  test('a wrong choice fails there and nowhere else', async () => {
    const { report } = await checkLayer(routing((id) => 100 * (id % 3)));
    expect(failedNames(report).filter((name) => name !== 'layers.1.moe.weights')).toEqual(['layers.1.experts']);
    expect(report.results.find(({ name }) => name === 'layers.1.moe.down').status).toBe('pass');
  });

  test('a product that adds in an expert that was not chosen fails', async () => {
    const expert_matmul = (operands, params, context) => {
      const unchosen = [...new Array(EXPERTS).keys()].find((id) => !operands.ids.includes(id));
      const leak = operands.y.slice();
      builtIn('expert_matmul')({ ...operands, ids: operands.ids.map(() => unchosen), y: leak }, params, context);
      builtIn('expert_matmul')(operands, params, context);
      operands.y.set(operands.y.map((y, at) => y + leak[at]));
    };
    const [first] = (await checkLayer({ expert_matmul })).report.results.filter(({ status }) => status === 'fail');
    expect(first).toMatchObject({ name: 'layers.1.moe.gate', reason: expect.not.stringContaining('in step') });
  });
});

describe('--input', () => {
  let stages: Tensors;
  const written = async (change) => {
    const [path, tensors] = [join(tempFolder(), 'stages.safetensors'), new Map(stages)];
    change(tensors);
    await writeTensors(path, tensors);
    return path;
  };
  beforeEach(async () => {
    const path = join(tempFolder(), 'dump.safetensors');
    await dumpModel(MODEL, path, { tokens: [3, 4] }, 0);
    stages = await readTensors(path);
  });

  test('a backend starts from seeded activations or a file, and the report says which', async () => {
    const file = await written(() => {});
    for (const [input, origin] of [
      ['seeded', 'seeded activations'],
      [file, `layers.0.out of ${file}`],
    ]) {
      const report = await check(MODEL, filled(routing(() => 0)), {
        layers: [1],
        input,
        tokens: [3, 4],
        promptLength: undefined,
      });
      expect(report.results.filter(({ status }) => status !== 'pass')).toEqual([]);
      expect(report.results.map(({ name }) => name)).not.toContain('logits');
      expect(report.notes[0].text).toContain(`layer 1 started from ${origin}.`);
    }
  });

  test("another engine's layer is judged from the file's own stage, with or without its experts", async () => {
    const judge = async (factor) => {
      const file = await written((tensors) => {
        for (const name of tensors.keys()) if (!/input_ids|\.out$/.test(name)) tensors.delete(name);
        const { shape, data } = tensors.get('layers.1.out');
        tensors.set(
          'layers.1.out',
          tensorOfValues(
            'f32',
            shape,
            data.map((value) => factor * value),
          ),
        );
      });
      return compare({ model: MODEL, compare: file, input: file, layers: [1] });
    };
    expect((await judge(1)).results.map(({ status }) => status)).toEqual(['pass', 'pass']);
    expect(failedNames(await judge(1.001))).toEqual(['layers.1.out']);
  });

  test('bad input is refused, with the way out', async () => {
    const refusal = (options) => check(MODEL, filled({}), { promptLength: undefined, layers: [1], ...options });
    const lacking = await written((tensors) => tensors.delete('layers.0.out'));
    await expect(refusal({ input: lacking })).rejects.toThrow(/"layers.0.out" is missing, and layer 1 starts from it/);
    await expect(refusal({ input: 'seeded', layers: undefined })).rejects.toThrow(/name them with --layers/);
    await expect(refusal({ input: 'seeded', generate: 1 })).rejects.toThrow(/needs the whole model/);
  });
});
