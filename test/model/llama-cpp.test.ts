/** `--precision llama.cpp` and `q8`, on a feed-forward that this file computes as ggml does. */
import { join } from 'node:path';
import { dumpModel } from '@opdiff/core/models/dump';
import { presetFiles } from '@opdiff/engine/presets/preset';
import { mapValues, type Tensor, tensorOfValues, valuesOf } from '@opdiff/harness/tensor';
import { describe, expect, test } from 'vitest';
import { tempFolder } from '../support/cli.ts';
import { compare, failedNames, readTensors, type Tensors, writeTensors } from './support.ts';

const MODEL = { weightFormat: 'q4_k', layers: [0] };
const TOKENS = 4;
const BLOCK = 256;
const INPUT = 'layers.0.ffn_norm';

/** Tokens from `wideFrom` on are left as they are, as under BLAS. */
function quantized(x: Tensor, round: (code: number) => number, wideFrom: number): Float64Array {
  const values = valuesOf(x);
  return values.map((value, i) => {
    const start = i - (i % BLOCK);
    const step = Math.max(...values.subarray(start, start + BLOCK).map(Math.abs)) / 127;
    return i < wideFrom * x.shape[1] ? round(value / step) * step : value;
  });
}

function product(x: Float64Array, w: Tensor): Tensor {
  const [[rows, cols], weights] = [w.shape, valuesOf(w)];
  const y = new Float64Array(TOKENS * rows);
  for (let i = 0; i < y.length; i++) {
    for (let c = 0; c < cols; c++) y[i] += x[Math.floor(i / rows) * cols + c] * weights[(i % rows) * cols + c];
  }
  return tensorOfValues('f32', [TOKENS, rows], y);
}

interface Engine {
  /** Takes the place of every 256th element of `mlp.hidden`, which is then wrong. */
  readonly outlier?: number;
  readonly round?: (code: number) => number;
  readonly wideFrom?: number;
  /** By stage, without its layer. Later stages go on from the result. */
  readonly factors?: Readonly<Record<string, number>>;
}

let reference: Tensors | undefined;

async function stagesOf({ outlier, round = Math.round, wideFrom = TOKENS, factors = {} }: Engine): Promise<Tensors> {
  if (reference === undefined) {
    const path = join(tempFolder(), 'stages.safetensors');
    await dumpModel('qwen3-tiny', path, { ...MODEL, promptLength: TOKENS }, 0);
    reference = await readTensors(path);
  }
  const stages = new Map([...reference].filter(([name]) => /^(input_ids|layers.0.(residual|ffn_norm))$/.test(name)));
  const write = (name: string, y: Tensor): Tensor => {
    stages.set(`layers.0.${name}`, scaled(y, factors[name] ?? 1));
    return stages.get(`layers.0.${name}`);
  };
  const { tensors } = presetFiles({ name: 'qwen3-tiny', ...MODEL });
  const linear = async (x: Tensor, matrix: string): Promise<Tensor> => {
    const w = await tensors.find(({ name }) => name === `blk.0.${matrix}.weight`).load();
    return product(quantized(x, round, wideFrom), w);
  };
  const gate = write('mlp.gate', await linear(stages.get(INPUT), 'ffn_gate'));
  const up = write('mlp.up', await linear(stages.get(INPUT), 'ffn_up'));
  const hidden = mapValues(gate, (value, i) =>
    outlier && i % BLOCK === 0 ? outlier : (value / (1 + Math.exp(-value))) * up.data[i],
  );
  write('ffn', await linear(write('mlp.hidden', hidden), 'ffn_down'));
  return stages;
}

function scaled(tensor: Tensor, factor: number): Tensor {
  return tensorOfValues('f32', tensor.shape, valuesOf(mapValues(tensor, (value) => value * factor)));
}

async function reportOn(stages: Iterable<[string, Tensor]>, precision = 'llama.cpp'): ReturnType<typeof compare> {
  const path = join(tempFolder(), 'theirs.safetensors');
  await writeTensors(path, stages);
  const report = await compare({ model: 'qwen3-tiny', ...MODEL, compare: path, precision });
  expect(report.summary.skip).toBe(0);
  return report;
}

async function blamed(stages: Iterable<[string, Tensor]>, precision?: string): Promise<string[]> {
  return failedNames(await reportOn(stages, precision)).map((name) => name.replace('layers.0.', ''));
}

describe('llama.cpp', () => {
  test('passes its own codes, beside tokens that BLAS took', async () => {
    expect(await blamed(await stagesOf({ wideFrom: 2 }))).toEqual([]);
  });

  test('fails each product whose activations are truncated', async () => {
    expect(await blamed(await stagesOf({ round: Math.trunc }))).toEqual(['mlp.gate', 'mlp.up', 'ffn']);
  });

  test('an earlier failure does not clear a later stage, though the 8-bit noise is larger than both', async () => {
    const factors = { 'mlp.hidden': 1.001, ffn: 1.01 };
    expect(await blamed(await stagesOf({ factors }))).toEqual(['mlp.hidden', 'ffn']);
  });

  test('a stage that is wrong in the file alone is the only one named', async () => {
    const stages = await stagesOf({});
    // About as much as its 8-bit noise: only its known codes tell the right values from these.
    stages.set('layers.0.mlp.up', scaled(stages.get('layers.0.mlp.up'), 1.009));
    expect(await blamed(stages)).toEqual(['mlp.up']);
  });

  test('2% shows across a whole feed-forward, by its scale', async () => {
    const stages = await stagesOf({ factors: { ffn: 1.02 } });
    expect(await blamed([...stages].filter(([name]) => !name.includes('mlp')))).toEqual(['ffn']);
  });

  test('a narrow failure of a noisy span counts only if it stands under other signs', async () => {
    const outer = [...(await stagesOf({}))].filter(([name]) => !name.includes('mlp'));
    const right = reference.get('layers.0.ffn');
    const judged = async (error: number) => {
      const ffn = tensorOfValues('f32', right.shape, valuesOf(right).with(0, right.data[0] + error));
      const { results } = await reportOn(new Map(outer).set('layers.0.ffn', ffn));
      return results.find(({ name }) => name === 'layers.0.ffn');
    };
    const small = 1e-3 * Math.abs(right.data[0]);
    // A pass is judged once, so its ratio gives the radius under the first signs.
    const radius = small / (await judged(small)).ratio;
    expect((await judged(1.003 * radius)).status).toBe('pass');
    expect((await judged(1.5 * radius)).status).toBe('fail');
  });
});

test('q8 allows blocks of 256, in which one large value sets the step of all', async () => {
  const stages = await stagesOf({ outlier: 60 });
  expect(await blamed(stages, 'q8')).toEqual(['mlp.hidden']);
});
