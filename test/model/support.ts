import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cpuBackend } from '@opdiff/backends/cpu/index';
import { createHostDevice } from '@opdiff/backends/host/device';
import { fillModule } from '@opdiff/backends/kernel-table';
import type { Checkpoint } from '@opdiff/checkpoints/checkpoint';
import { openSafetensors } from '@opdiff/checkpoints/safetensors/read';
import { writeSafetensors } from '@opdiff/checkpoints/safetensors/write';
import type { ModelOptions } from '@opdiff/core/models/options';
import { type CompareOptions, compareSuite, modelSuite } from '@opdiff/core/suites/model';
import { runSuites } from '@opdiff/core/suites/run';
import { presetFiles } from '@opdiff/engine/presets/preset';
import type { Backend } from '@opdiff/harness/device';
import type { Report, Result } from '@opdiff/harness/report';
import type { Tensor } from '@opdiff/harness/tensor';
import { tempFolder } from '../support/cli.ts';

export type Tensors = Map<string, Tensor>;

export function hostBackend(module): Backend {
  return { source: './mine.ts', name: module.name, start: () => createHostDevice(module) };
}

/** A user's backend with these kernels, under `--fill`. */
export function filled(ops, declarations = {}): Backend {
  return hostBackend(fillModule({ name: 'mine', ops, ...declarations }, cpuBackend));
}

/** Runs the built-in kernel of an op. */
export function builtIn(op: string) {
  const kernel = cpuBackend.ops[op];
  return typeof kernel === 'function' ? kernel : (...args) => kernel.run(...args);
}

export async function check(model: string, backend: Backend, options: ModelOptions = {}, seed = 0): Promise<Report> {
  return runSuites({ backends: [backend], seed }, await modelSuite({ promptLength: 5, ...options, models: [model] }));
}

export function compare(options: CompareOptions): Promise<Report> {
  return runSuites({ backends: [] }, compareSuite(options));
}

export function failures({ results }: Report): Result[] {
  return results.filter(({ status }) => status === 'fail' || status === 'error');
}

export function failedNames(report: Report): string[] {
  return failures(report).map(({ name }) => name);
}

export async function readTensors(path: string): Promise<Tensors> {
  const file = await openSafetensors(path);
  const tensors: Tensors = new Map();
  for (const name of file.names()) tensors.set(name, await file.read(name));
  await file.close();
  return tensors;
}

export function writeTensors(path: string, tensors: Iterable<[string, Tensor]>): Promise<void> {
  const lazy = [...tensors].map(([name, tensor]) => ({ ...tensor, name, load: () => tensor }));
  return writeSafetensors(path, lazy);
}

/** A preset's config.json and tensors, to be changed. */
export async function presetParts(name: string): Promise<{ config: Record<string, unknown>; tensors: Tensors }> {
  const files = presetFiles({ name });
  const tensors: Tensors = new Map();
  for (const tensor of files.tensors) tensors.set(tensor.name, await tensor.load());
  return { config: structuredClone(files.config), tensors };
}

/** A preset on disk, after a change to its config or tensors. */
export async function saved(preset, change = () => {}) {
  const parts = await presetParts(preset);
  change(parts);
  const folder = tempFolder();
  writeFileSync(join(folder, 'config.json'), JSON.stringify(parts.config));
  await writeTensors(join(folder, 'model.safetensors'), parts.tensors);
  return folder;
}

export function inMemory(config, tensors: Tensors, format: Checkpoint['format'] = 'huggingface'): Checkpoint {
  return {
    format,
    path: 'folder',
    config,
    names: () => [...tensors.keys()],
    describe: (name) => (tensors.has(name) ? { ...tensors.get(name), file: 'folder/weights' } : undefined),
    describeRaw: () => undefined,
    read: async (name) => tensors.get(name),
    close: async () => {},
  };
}
