import { existsSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { UsageError } from '@opdiff/harness/errors';
import { isRecord } from '@opdiff/harness/file-text';
import { cached } from '@opdiff/harness/helpers';
import type { Checkpoint } from './checkpoint.ts';
import { readJsonFile } from './json.ts';
import { readSafetensorsHeader } from './safetensors/read.ts';
import { type TensorFile, tensorLabel, tensorSource } from './stored.ts';

export const CONFIG = 'config.json';
export const WEIGHTS = 'model.safetensors';
const MODELOPT_CONFIG = 'hf_quant_config.json';
export const INDEX = 'model.safetensors.index.json';

export function isIndex(path: string): boolean {
  return path.endsWith('.safetensors.index.json');
}

/** The tensors that the index promises, by the name of their shard. */
export async function readIndex(index: string): Promise<Map<string, string[]>> {
  const { weight_map: weightMap } = await readJsonFile(index);
  if (!isRecord(weightMap)) throw new UsageError(`${index}: key "weight_map" is missing, or is not an object`);
  const shards = new Map<string, string[]>();
  for (const [name, shard] of Object.entries(weightMap)) {
    if (typeof shard !== 'string' || basename(shard) !== shard) {
      throw new UsageError(`${index}: ${tensorLabel(name)} must map to the name of a file in the same folder`);
    }
    cached(shards, shard, () => []).push(name);
  }
  return shards;
}

async function openShards(index: string, files: TensorFile[]): Promise<void> {
  const shards = await readIndex(index);
  const listed = new Set([...shards.values()].flat());
  for (const [shard, names] of shards) {
    const path = join(dirname(index), shard);
    if (!existsSync(path)) {
      throw new UsageError(`${path} is missing: ${basename(index)} puts ${tensorLabel(names[0])} there. Download it`);
    }
    const { file, tensors } = await readSafetensorsHeader(path);
    const promised = new Set(names);
    // transformers and MLX load all that a shard holds. The index only decides between copies.
    files.push({ file, tensors: tensors.filter(({ name }) => promised.has(name) || !listed.has(name)) });
    const held = new Set(tensors.map(({ name }) => name));
    const lacking = names.find((name) => !held.has(name));
    if (lacking !== undefined)
      throw file.error(`${tensorLabel(lacking)} is missing, though ${basename(index)} lists it`);
  }
}

/** `weights` is a safetensors file, or the index of several. */
export async function openHuggingFace(configPath: string, weights: string): Promise<Checkpoint> {
  if (!existsSync(configPath)) {
    throw new UsageError(`${configPath} is missing: the weights in ${basename(weights)} need it to describe the model`);
  }
  const path = dirname(configPath);
  const config = await readJsonFile(configPath);
  const apart = join(path, MODELOPT_CONFIG);
  const modelOptConfig = !config.quantization_config && existsSync(apart) ? await readJsonFile(apart) : undefined;
  const source = await tensorSource(path, async (files) => {
    if (isIndex(weights)) await openShards(weights, files);
    else files.push(await readSafetensorsHeader(weights));
  });
  return { ...source, format: 'huggingface', path, config, modelOptConfig };
}
