import { openSafetensors } from '@opdiff/checkpoints/safetensors/read';
import { writeSafetensors } from '@opdiff/checkpoints/safetensors/write';
import { runReference, STAGE_FILE_VERSION, VERSION_KEY } from '@opdiff/engine/check/stage-file';
import { withModel } from './open.ts';
import { type ModelOptions, promptFor } from './options.ts';

interface Dumped {
  readonly tensors: number;
  readonly greedy: readonly number[];
}

/** Another engine's stages have the same names, and may state their version, but do not name our model. */
export async function isDump(path: string): Promise<boolean> {
  const { metadata, close } = await openSafetensors(path);
  await close();
  return VERSION_KEY in metadata && 'model' in metadata;
}

/** Writes the reference's stages for the prompt, and its greedy continuation, as safetensors. */
export async function dumpModel(
  argument: string,
  path: string,
  options: ModelOptions,
  seed: number,
  progress?: (label: string) => void,
): Promise<Dumped> {
  const { generate = 0, layers } = options;
  const isPicked = (name: string): boolean => {
    const layer = /^layers\.(\d+)\./.exec(name)?.[1];
    return layer === undefined || (layers?.includes(Number(layer)) ?? true);
  };
  return withModel(argument, options, seed, async (model) => {
    const { tensors, greedy } = await runReference(model, promptFor(model, options, seed), generate, {
      keeps: isPicked,
      progress,
    });
    await writeSafetensors(path, tensors, { [VERSION_KEY]: STAGE_FILE_VERSION, model: model.name });
    return { tensors: tensors.length, greedy };
  });
}
