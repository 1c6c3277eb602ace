import { existsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { commandOf, isExecSource } from '@opdiff/backends/exec/source';
import { CONFIG, INDEX, WEIGHTS } from '@opdiff/checkpoints/huggingface';
import { checkOutputs, type OutputFile, type Reserved } from '@opdiff/reports/check-outputs';
import { IS_OURS } from '@opdiff/reports/recognize';
import { type ReportPaths, reportOutputs } from '@opdiff/reports/write';
import { BUILT_IN_BACKENDS } from '../launch/backends.ts';
import { bundledFiles } from '../load/bundle.ts';
import { hasModuleExtension } from '../load/module-file.ts';

const SHELL_WORD = /"([^"]*)"|'([^']*)'|[^\s"'=<>;|&()]+/g;

/** All that one command reads and writes. */
export interface CommandFiles extends ReportPaths {
  /** The `--json` of `bench`. */
  readonly figures?: string;
  readonly dump?: string;
  readonly save?: string;
  readonly saveFailures?: string;
  /** Engines too. */
  readonly backend?: readonly string[];
  readonly opModule?: readonly string[];
  /** Checkpoints or presets. */
  readonly models?: readonly (string | undefined)[];
  /** Any other files that it reads. */
  readonly inputs?: readonly (string | undefined)[];
}

export function filesOfBackend(source: string): string[] {
  if (!isExecSource(source)) return BUILT_IN_BACKENDS.includes(source) ? [] : [source];
  return [...commandOf(source).matchAll(SHELL_WORD)].map(([word, double, single]) => double ?? single ?? word);
}

/** The names that decide what a folder loads as. Its other files are safe by their content. */
function filesOfModel(model: string | undefined): string[] {
  if (model === undefined || !existsSync(model)) return [];
  if (model.endsWith('.gguf')) return [model];
  const folder = statSync(model).isDirectory() ? model : dirname(model);
  return [model, ...[CONFIG, WEIGHTS, INDEX].map((name) => join(folder, name))];
}

async function inputsOf(files: CommandFiles, outputs: readonly OutputFile[]): Promise<Reserved[]> {
  const { backend = [], opModule = [], models = [], inputs = [] } = files;
  const others = inputs.filter((path) => path !== undefined);
  const named = [...backend.flatMap(filesOfBackend), ...opModule, ...models.flatMap(filesOfModel), ...others];
  // Only a file that exists can be imported, so a first run is spared the bundling.
  const modules = outputs.some(({ path }) => existsSync(path)) ? named.filter(hasModuleExtension) : [];
  const imported = await Promise.all(modules.map(bundledFiles));
  return [...named, ...imported.flat()].map((path) => ({ path }));
}

/** Call it before anything is run or written: throws a `UsageError` for an output that would cost a file, or fail. */
export async function checkFiles(files: CommandFiles): Promise<void> {
  const { figures, dump, save, saveFailures } = files;
  const outputs: OutputFile[] = reportOutputs(files);
  if (figures !== undefined) outputs.push({ flag: 'json', what: 'the figures', path: figures, isOurs: IS_OURS.bench });
  if (dump !== undefined) {
    const { isDump } = await import('../models/dump.ts');
    outputs.push({ flag: 'dump', what: 'the stages', path: dump, isOurs: isDump });
  }
  const reserved = await inputsOf(files, outputs);
  if (saveFailures !== undefined) reserved.push({ flag: 'save-failures', path: saveFailures });
  if (save !== undefined) {
    const { SAVED_FILES } = await import('../models/open.ts');
    reserved.push(...SAVED_FILES.map((name) => ({ flag: 'save', path: join(save, name) })));
  }
  await checkOutputs(outputs, reserved);
}
