import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { UsageError } from '@opdiff/harness/errors';
import { fileProblem } from '@opdiff/harness/node/file-problem';
import { nearestName } from '@opdiff/harness/suggest';
import { userLocation } from '../load/explain.ts';
import type { OpOrSpec } from './op-types.ts';
import { isFile, kernelOfShader, type WgslKernel, type WgslOptions } from './wgsl.ts';

/** A relative path is looked for beside the calling file, like an import, and then in the working folder. */
function located(file: string | URL): string {
  if (String(file).startsWith('file:')) return fileURLToPath(file);
  const caller = userLocation(new Error())?.replace(/:\d+:\d+$/, '') ?? '';
  const beside = resolve(dirname(caller), String(file));
  return existsSync(beside) || !existsSync(file) ? beside : resolve(String(file));
}

function read(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    const folder = dirname(path);
    const shaders = existsSync(join(folder, '.')) ? readdirSync(folder).filter((name) => name.endsWith('.wgsl')) : [];
    const nearest = existsSync(path) ? undefined : nearestName(basename(path), shaders);
    const hint = nearest === undefined ? '' : `. Did you mean ${nearest}?`;
    throw new UsageError(`wgsl() cannot read ${relative('.', path)}: ${fileProblem(error)}${hint}`);
  }
}

/**
 * Makes a kernel from a compute shader: its text, or the path or URL of its file. Name the op, as in
 * `wgsl<'softmax'>(…)`, for its exact params.
 */
export function wgsl<Op extends OpOrSpec = never>(source: string | URL, options: WgslOptions<Op>): WgslKernel {
  if (!isFile(source)) return kernelOfShader(source, 'shader', options);
  const path = located(source);
  return kernelOfShader(read(path), relative('.', path), options);
}
