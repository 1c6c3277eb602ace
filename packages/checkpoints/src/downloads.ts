/** From the folders of Hugging Face's cache and of Ollama to the files of one model. */

import { existsSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { UsageError } from '@opdiff/harness/errors';
import { decodeText, isRecord } from '@opdiff/harness/file-text';
import { cannotRead } from '@opdiff/harness/node/file-problem';
import { readJsonFile } from './json.ts';

const MANIFESTS = 'manifests';
const OLLAMA_LAYER = 'application/vnd.ollama.image.';
/** Registry, namespace, model and tag. */
const MANIFEST_DEPTH = 4;
export const OLLAMA_BLOB = /^sha256[-:][0-9a-f]+$/;

/** Without hidden files, such as the `._model.gguf` that macOS leaves on other file systems. */
export async function listFolder(folder: string): Promise<string[]> {
  return (await readdir(folder).catch(cannotRead(folder))).filter((name) => !name.startsWith('.')).sort();
}

export function onlyOne(folder: string, what: string, candidates: readonly string[]): string | undefined {
  if (candidates.length <= 1) return candidates[0];
  throw new UsageError(`${folder} holds several ${what}: ${candidates.join(', ')}. Name the one to use`);
}

/** The revision of a `models--…` folder that transformers would load, or else its only one. */
export async function snapshotIn(folder: string): Promise<string> {
  const snapshots = (await listFolder(join(folder, 'snapshots'))).map((name) => `snapshots/${name}`);
  if (snapshots.length === 0) throw new UsageError(`${join(folder, 'snapshots')} is empty. Download the model again`);
  const ref = join(folder, 'refs', 'main');
  if (!existsSync(ref)) return join(folder, onlyOne(folder, 'revisions and no refs/main', snapshots) as string);
  const main = `snapshots/${decodeText(await readFile(ref).catch(cannotRead(ref)), ref).trim()}`;
  if (snapshots.includes(main)) return join(folder, main);
  const advice = `Download it again, or name the one to use: ${snapshots.join(', ')}`;
  throw new UsageError(`${ref} points to ${JSON.stringify(main.slice(0, 200))}, which is missing. ${advice}`);
}

async function pathsAtDepth(root: string, path: string, depth: number): Promise<string[]> {
  if (depth === 0) return [path];
  const names = await listFolder(join(root, path));
  return (await Promise.all(names.map((name) => pathsAtDepth(root, join(path, name), depth - 1)))).flat();
}

/** The only manifest in Ollama's `models` folder. */
export async function manifestIn(folder: string): Promise<string> {
  const manifest = onlyOne(folder, 'models', await pathsAtDepth(folder, MANIFESTS, MANIFEST_DEPTH));
  if (manifest === undefined) throw new UsageError(`${join(folder, MANIFESTS)} lists no model. Pull one with Ollama`);
  return join(folder, manifest);
}

/** Ollama's `models` folder, if this file lies where it keeps manifests. */
export function ollamaStoreOf(path: string): string | undefined {
  let manifests = resolve(path);
  for (let level = 0; level < MANIFEST_DEPTH; level++) manifests = dirname(manifests);
  return manifests === join(dirname(manifests), MANIFESTS) ? dirname(manifests) : undefined;
}

/** The GGUF file that an Ollama manifest lists beside its template, licence and projector. */
export async function blobOf(manifest: string, store: string): Promise<string> {
  const { layers } = await readJsonFile(manifest);
  const blobs = (kind: string): string[] =>
    (Array.isArray(layers) ? layers : [])
      .filter((layer) => isRecord(layer) && layer.mediaType === OLLAMA_LAYER + kind)
      .map(({ digest }) => (typeof digest === 'string' ? digest.replace(':', '-') : ''));
  const models = blobs('model');
  if (models.length !== 1 || !OLLAMA_BLOB.test(models[0])) {
    const wanted = `the digest of one ${OLLAMA_LAYER}model`;
    throw new UsageError(`${manifest}: key "layers" must hold ${wanted}. Name the model's GGUF file instead`);
  }
  const blob = join(store, 'blobs', models[0]);
  if (blobs('adapter').length === 0) return blob;
  const advice = `Name ${blob} to run the model without it`;
  throw new UsageError(`${manifest}: key "layers" lists an adapter, which opdiff does not apply. ${advice}`);
}
