import { existsSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { UsageError } from '@opdiff/harness/errors';
import { cannotRead } from '@opdiff/harness/node/file-problem';
import type { Checkpoint } from './checkpoint.ts';
import { blobOf, listFolder, manifestIn, ollamaStoreOf, onlyOne, snapshotIn } from './downloads.ts';
import { ggufIn, openGgufModel, startsAsGguf } from './gguf/find.ts';
import { CONFIG, INDEX, isIndex, openHuggingFace, readIndex, WEIGHTS } from './huggingface.ts';
import { readJsonFile } from './json.ts';

const ADAPTER = 'adapter_config.json';
const PYTORCH_PICKLE = /\.(bin|pt|pth|ckpt)$/;
const CONVERT_ADVICE = 'opdiff reads safetensors and GGUF, not PyTorch pickles. Save the model as safetensors';

/** The weights that go with a config.json, in the order in which transformers looks for them. */
function weightsIn(folder: string, names: readonly string[]): string {
  const loose = names.filter((name) => name.endsWith('.safetensors'));
  const isShard = (name: string): boolean => /-of-0*(?!1\.)[1-9]\d*\.safetensors$/.test(name);
  const indexed =
    [WEIGHTS, INDEX].find((name) => names.includes(name)) ?? onlyOne(folder, 'files of weights', names.filter(isIndex));
  if (indexed !== undefined) return join(folder, indexed);
  if (loose.some(isShard)) throw new UsageError(`${join(folder, INDEX)} is missing: it lists the shards. Download it`);
  const advice = names.some((name) => PYTORCH_PICKLE.test(name)) ? CONVERT_ADVICE : 'Download the weights';
  const others = loose.length > 0 ? `, or name the file to use: ${loose.join(', ')}` : '';
  throw new UsageError(`${folder} has neither ${WEIGHTS} nor ${INDEX}. ${advice}${others}`);
}

/** Opens the weights that transformers would, where the user has named none. */
async function openByConfig(configPath: string, names: readonly string[]): Promise<Checkpoint> {
  const folder = dirname(configPath);
  if (names.includes(ADAPTER)) {
    const advice = 'Merge it into the weights, or name the weights file to run them without it';
    throw new UsageError(`${join(folder, ADAPTER)} describes an adapter, which opdiff does not apply. ${advice}`);
  }
  const named = existsSync(configPath) ? (await readJsonFile(configPath)).transformers_weights : undefined;
  if (named === undefined || named === null) return openHuggingFace(configPath, weightsIn(folder, names));
  if (typeof named === 'string' && names.includes(named)) return openHuggingFace(configPath, join(folder, named));
  throw new UsageError(`${configPath}: key "transformers_weights" must name a file in the same folder`);
}

/** Hugging Face's `hub` has a folder for each model, and some repositories have one for each quantization. */
async function noCheckpoint(folder: string, names: readonly string[]): Promise<UsageError> {
  const marksModel = (name: string): boolean => name === CONFIG || name === 'snapshots' || name.endsWith('.gguf');
  const inner: string[] = [];
  for (const name of names) {
    if ((await listFolder(join(folder, name)).catch(() => [])).some(marksModel)) inner.push(name);
  }
  const advice = inner.length > 0 ? `. Name the folder to use: ${inner.join(', ')}` : '';
  const ofModel = names.some((name) => name.endsWith('.gguf')) ? ' of a language model. Download that too' : '';
  return new UsageError(`${folder} is no checkpoint: it has no ${CONFIG} and no .gguf file${ofModel}${advice}`);
}

async function openFolder(folder: string): Promise<Checkpoint> {
  const names = await listFolder(folder);
  const isHuggingFace = names.includes(CONFIG) && names.some((name) => name.includes('.safetensors'));
  const gguf = isHuggingFace ? undefined : await ggufIn(folder, names);
  if (gguf !== undefined) return openGgufModel(gguf);
  if (names.some((name) => name === CONFIG || name.endsWith('.safetensors'))) {
    return openByConfig(join(folder, CONFIG), names);
  }
  if (names.includes('snapshots')) return openFolder(await snapshotIn(folder));
  if (names.includes('manifests')) return openGgufModel(await blobOf(await manifestIn(folder), folder));
  throw await noCheckpoint(folder, names);
}

/** One shard stands for all that its index lists. */
async function wholeOf(weights: string): Promise<string> {
  const index = join(dirname(weights), INDEX);
  if (isIndex(weights) || basename(weights) === WEIGHTS || !existsSync(index)) return weights;
  return (await readIndex(index)).has(basename(weights)) ? index : weights;
}

/**
 * Opens a Hugging Face folder, its config.json, its index or one of its weights files; a GGUF file; or a model in
 * Hugging Face's cache or in Ollama's store.
 */
export async function openCheckpoint(path: string): Promise<Checkpoint> {
  if ((await stat(path).catch(cannotRead(path))).isDirectory()) return openFolder(path);
  if (path.endsWith('.gguf') || (await startsAsGguf(path))) return openGgufModel(path);
  const folder = dirname(path);
  if (path.endsWith('.safetensors') || isIndex(path)) return openHuggingFace(join(folder, CONFIG), await wholeOf(path));
  if (path.endsWith('.json')) return openByConfig(path, await listFolder(folder));
  const store = ollamaStoreOf(path);
  if (store !== undefined) return openGgufModel(await blobOf(path, store));
  if (PYTORCH_PICKLE.test(path)) throw new UsageError(`${path}: ${CONVERT_ADVICE}`);
  throw new UsageError(
    `${path} is no checkpoint. Name a model's folder, its ${CONFIG}, or a .safetensors or .gguf file`,
  );
}
