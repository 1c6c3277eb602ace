import { existsSync } from 'node:fs';
import { openSafetensors } from '@opdiff/checkpoints/safetensors/read';
import { writeSafetensors } from '@opdiff/checkpoints/safetensors/write';
import { runReference, STAGE_FILE_VERSION, VERSION_KEY } from '@opdiff/engine/check/stage-file';
import { UsageError } from '@opdiff/harness/errors';
import { type ModelOptions, promptFor, withModel } from './model-options.ts';

/** Only weights have such names: no stage does. */
const WEIGHT_NAME = /\.weight$/;

export interface Dumped {
  readonly tensors: number;
  readonly greedy: readonly number[];
}

async function holdsWeights(path: string): Promise<boolean> {
  if (path.endsWith('.gguf') || path.endsWith('config.json')) return true;
  const file = await openSafetensors(path).catch(() => undefined);
  await file?.close();
  return file?.names().some((name) => WEIGHT_NAME.test(name)) ?? false;
}

/** Writes the reference's stages for the prompt, and its greedy continuation, as safetensors. */
export async function dumpModel(argument: string, path: string, options: ModelOptions, seed: number): Promise<Dumped> {
  if (existsSync(path) && (await holdsWeights(path))) {
    throw new UsageError(`${path} is part of a model, and --dump would overwrite it. Name another file`);
  }
  const { generate = 0, layers } = options;
  const isPicked = (name: string): boolean => {
    const layer = /^layers\.(\d+)\./.exec(name)?.[1];
    return layer === undefined || (layers?.includes(Number(layer)) ?? true);
  };
  return withModel(argument, options, seed, async (model) => {
    const { tensors, greedy } = await runReference(model, promptFor(model, options, seed), generate, isPicked);
    await writeSafetensors(path, tensors, { [VERSION_KEY]: STAGE_FILE_VERSION, model: model.name });
    return { tensors: tensors.length, greedy };
  });
}
