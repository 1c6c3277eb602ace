/** What the checked layers start from, where the layers before them do not run. */
import type { Value } from '@opdiff/harness/program/graph';
import { Stream } from '@opdiff/harness/random';
import { uniform } from '@opdiff/harness/sources';
import { type Tensor, tensorOfValues, valuesOf, zeroTensor } from '@opdiff/harness/tensor';
import { listSome } from '@opdiff/harness/words';
import type { Model } from '../model.ts';
import type { CheckPlan, LayerInput } from './plan.ts';
import type { StageFile } from './stage-file.ts';

const MAX_LISTED = 8;

/** A layer that follows another of them takes that one's output. */
function firstOfRuns(layers: readonly number[]): number[] {
  return layers.filter((layer) => !layers.includes(layer - 1));
}

/** The stage that holds a layer's input. */
function stageBefore(model: Model, layer: number, tokens: number): Value {
  const { output } = model.graph(['embedding'], tokens, { capacity: tokens, chunk: tokens, cacheLayout: 'head_major' });
  return layer === 0 ? output : { ...output, name: `layers.${layer - 1}.out` };
}

export function seededInput(model: Model, seed: number): LayerInput {
  return {
    origin: () => 'seeded activations',
    residual(layer, { index, tokens }) {
      const residual = zeroTensor('f32', stageBefore(model, layer, tokens.length).shape);
      uniform(-1, 1)(residual, new Stream(`${seed}/input of layer ${layer}/${index}`));
      return residual;
    },
  };
}

export function holdsInput(file: StageFile, model: Model, layers: readonly number[], tokens: number): boolean {
  return firstOfRuns(layers).every((layer) => file.typeOf(stageBefore(model, layer, tokens)) !== undefined);
}

/** A file has the stages of the prompt alone, so each step takes the last row again. */
export async function suppliedInput(
  file: StageFile,
  model: Model,
  layers: readonly number[],
  tokens: number,
): Promise<LayerInput> {
  const supplied: Tensor[] = [];
  for (const layer of firstOfRuns(layers)) {
    const stage = stageBefore(model, layer, tokens);
    const tensor = await file.read(stage);
    if (tensor === undefined) {
      throw file.error(stage.name, `is missing, and layer ${layer} starts from it. Write it, or leave --input out`);
    }
    if (!valuesOf(tensor).every(Number.isFinite)) {
      throw file.error(stage.name, `holds NaN or infinity, so layer ${layer} cannot start from it`);
    }
    supplied[layer] = tensor;
  }
  return {
    origin: (layer) => `${stageBefore(model, layer, tokens).name} of ${file.path}`,
    residual(layer, { index }) {
      if (index === 0) return supplied[layer];
      const values = valuesOf(supplied[layer]);
      return tensorOfValues('f32', supplied[layer].shape.with(0, 1), values.subarray(-values.length / tokens));
    },
  };
}

/** Where the input of the checked layers came from, unless they simply ran from the tokens. */
export function describeInput({ model, layers, input }: CheckPlan, checked: 'backends' | 'file'): string | undefined {
  if (input === undefined && layers.every((layer, index) => layer === index)) return undefined;
  const origin = (layer: number): string => {
    const before = model.layers[model.layers.indexOf(layer) - 1];
    if (input) return input.origin(layer);
    if (before === undefined) return 'the embedding of the tokens';
    if (layers.includes(before)) return `layer ${before}`;
    const run = "the reference's run of the layers before it";
    return checked === 'file' ? `the file's nearest earlier stage, and end to end from ${run}` : run;
  };
  const starts = firstOfRuns(layers).map((layer) => `layer ${layer} started from ${origin(layer)}`);
  return `${listSome(starts, MAX_LISTED)}${input ? '. The embedding, the other layers and the head did not run' : ''}`;
}
