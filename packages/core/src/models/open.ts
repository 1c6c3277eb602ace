import { existsSync } from 'node:fs';
import { lstat } from 'node:fs/promises';
import { join, normalize } from 'node:path';
import { writeGguf } from '@opdiff/checkpoints/gguf/write';
import { CONFIG, INDEX, WEIGHTS } from '@opdiff/checkpoints/huggingface';
import { openCheckpoint } from '@opdiff/checkpoints/open';
import { writeSafetensors } from '@opdiff/checkpoints/safetensors/write';
import { checkpointModel } from '@opdiff/engine/load';
import type { Model } from '@opdiff/engine/model';
import { PRESETS } from '@opdiff/engine/presets/configs';
import { findPreset, presetFiles, presetModel } from '@opdiff/engine/presets/preset';
import { UsageError } from '@opdiff/harness/errors';
import { writeAtomically, writeTogether } from '@opdiff/harness/node/output';
import { nearestName } from '@opdiff/harness/suggest';

const GGUF_FILE = 'model.gguf';
/** What `--save` writes, and what would be loaded in its place. */
export const SAVED_FILES = [CONFIG, WEIGHTS, INDEX, GGUF_FILE];

/** Plain data, from which any process can open the same model. */
export interface ModelSource {
  /** A checkpoint's path, or a preset's name. A path that exists wins. */
  readonly model: string;
  /** Presets only. */
  readonly weightFormat?: string;
  readonly seed?: number;
  /** A preset leaves the others out. A checkpoint keeps them all. */
  readonly layers?: readonly number[];
}

export interface OpenModel {
  readonly model: Model;
  close(): Promise<void>;
}

/** The preset that an argument names, unless it is a path. */
export function presetNamed(argument: string): string | undefined {
  if (existsSync(argument)) return undefined;
  const preset = findPreset(argument);
  if (preset !== undefined || /[/\\]|\.(gguf|json|safetensors)$/.test(argument)) return preset;
  const names = Object.keys(PRESETS);
  const hint = `Did you mean "${nearestName(argument, names)}"? The presets are ${names.join(', ')}`;
  throw new UsageError(`${JSON.stringify(argument)} is not a file, a folder or a preset. ${hint}`);
}

/** Throws a `UsageError` for anything wrong that shows without reading the weights. */
export async function openModel({ model: argument, ...options }: ModelSource): Promise<OpenModel> {
  const preset = presetNamed(argument);
  if (preset !== undefined) return { model: presetModel({ name: preset, ...options }), close: async () => {} };
  if (options.weightFormat !== undefined) {
    throw new UsageError(`--w-type is for presets: ${argument} is run in the formats that it holds`);
  }
  const checkpoint = await openCheckpoint(argument);
  try {
    const model = checkpointModel(checkpoint, normalize(argument).replace(/(?<=.)[/\\]$/, ''));
    model.checkLayers(options.layers ?? []);
    return { model, close: () => checkpoint.close() };
  } catch (error) {
    await checkpoint.close();
    throw error;
  }
}

/** Writes a preset as a Hugging Face folder, or as GGUF if it is quantized. Gives what other engines should load. */
export async function savePreset(
  { model: argument, layers, ...options }: ModelSource,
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
