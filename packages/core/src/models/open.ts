import { existsSync } from 'node:fs';
import { lstat, stat } from 'node:fs/promises';
import { join, normalize } from 'node:path';
import { writeGguf } from '@opdiff/checkpoints/gguf/write';
import { CONFIG, INDEX, WEIGHTS } from '@opdiff/checkpoints/huggingface';
import { openCheckpoint } from '@opdiff/checkpoints/open';
import { writeSafetensors } from '@opdiff/checkpoints/safetensors/write';
import { checkpointModel } from '@opdiff/engine/load';
import type { Model } from '@opdiff/engine/model';
import { PRESETS } from '@opdiff/engine/presets/configs';
import { findPreset, type PresetOptions, presetFiles, presetModel } from '@opdiff/engine/presets/preset';
import { UsageError } from '@opdiff/harness/errors';
import { writeAtomically, writeTogether } from '@opdiff/harness/node/output';
import { nearestName } from '@opdiff/harness/suggest';
import type { ModelOptions } from './options.ts';
import { withProductThreads } from './products/pool.ts';

const GGUF_FILE = 'model.gguf';
/** What `--save` writes, and what would be loaded in its place. */
export const SAVED_FILES = [CONFIG, WEIGHTS, INDEX, GGUF_FILE];

/** The preset that an argument names, unless it is a path. A path that exists wins. */
export function presetNamed(argument: string): string | undefined {
  if (existsSync(argument)) return undefined;
  const preset = findPreset(argument);
  if (preset !== undefined || /[/\\]|\.(gguf|json|safetensors)$/.test(argument)) return preset;
  const names = Object.keys(PRESETS);
  const hint = `Did you mean "${nearestName(argument, names)}"? The presets are ${names.join(', ')}`;
  throw new UsageError(`${JSON.stringify(argument)} is not a file, a folder or a preset. ${hint}`);
}

/**
 * Lends out a model. Throws a `UsageError` for anything wrong that shows without reading the weights.
 * `path` is where other engines find a checkpoint: a cache or a store has led to it.
 */
export async function withModel<T>(
  argument: string,
  { weightFormat, layers }: ModelOptions,
  seed: number,
  use: (model: Model, path?: string) => Promise<T>,
): Promise<T> {
  const name = presetNamed(argument);
  if (name !== undefined) return withProductThreads(() => use(presetModel({ name, weightFormat, layers, seed })));
  if (weightFormat !== undefined) {
    throw new UsageError(`--w-type is for presets: ${argument} is run in the formats that it holds`);
  }
  const checkpoint = await openCheckpoint(argument);
  try {
    const model = checkpointModel(checkpoint, normalize(argument).replace(/(?<=.)[/\\]$/, ''));
    model.checkLayers(layers ?? []);
    // A folder may hold other weights than the file that was named.
    const isWeights = checkpoint.format === 'huggingface' && !(await stat(argument)).isDirectory();
    return await withProductThreads(() => use(model, isWeights ? argument : checkpoint.path));
  } finally {
    await checkpoint.close();
  }
}

/** Writes a preset as a Hugging Face folder, or as GGUF if it is quantized. Gives what other engines should load. */
export async function savePreset(
  { model: argument, layers, ...options }: Omit<PresetOptions, 'name'> & { readonly model: string },
  folder: string,
): Promise<string> {
  const name = presetNamed(argument);
  if (name === undefined) throw new UsageError(`--save writes presets, and ${argument} is a checkpoint already`);
  if (layers !== undefined) throw new UsageError('--save writes whole models, so it cannot be used with --layers');
  const files = presetFiles({ name, ...options });
  for (const path of SAVED_FILES.map((file) => join(folder, file))) {
    const taken = await lstat(path).catch(() => undefined);
    if (taken) throw new UsageError(`${path} exists, and --save overwrites no model. Name another folder`);
  }
  if (files.format === 'gguf') {
    await writeTogether(folder, [GGUF_FILE], () => writeGguf(join(folder, GGUF_FILE), files.metadata, files.tensors));
    return join(folder, GGUF_FILE);
  }
  await writeTogether(folder, [WEIGHTS, CONFIG], async () => {
    await writeSafetensors(join(folder, WEIGHTS), files.tensors, { format: 'pt' });
    await writeAtomically('the config', join(folder, CONFIG), `${JSON.stringify(files.config, undefined, 2)}\n`);
  });
  return folder;
}
