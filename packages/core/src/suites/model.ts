import { basename } from 'node:path';
import { checkFile } from '@opdiff/engine/check/check';
import { checkBackends } from '@opdiff/engine/check/check-backends';
import { ENGINE_PRECISIONS, type EnginePrecision } from '@opdiff/engine/check/engine-precision';
import { fileCoverage } from '@opdiff/engine/check/file-coverage';
import { FileStages } from '@opdiff/engine/check/file-stages';
import { describeInput } from '@opdiff/engine/check/layer-input';
import { CheckPlan, usualSteps } from '@opdiff/engine/check/plan';
import { publish } from '@opdiff/engine/check/publish';
import { runReference, type StageFile } from '@opdiff/engine/check/stage-file';
import type { Model } from '@opdiff/engine/model';
import { TINY_PRESETS } from '@opdiff/engine/presets/configs';
import { Recorder } from '@opdiff/harness/recorder';
import type { Flags } from '@opdiff/harness/shell';
import { validName } from '@opdiff/harness/suggest';
import { inShard, type SuiteContext } from '@opdiff/harness/suite';
import { startOf, startOfFile, withStageFile } from '../models/layer-input.ts';
import { withModel } from '../models/open.ts';
import { type ModelOptions, promptFor } from '../models/options.ts';
import { noteIdleKernels } from './idle-kernels.ts';
import type { RunSuite } from './run.ts';

export interface CompareOptions extends ModelOptions {
  readonly model: string;
  /** The safetensors file of another engine's stages. */
  readonly compare: string;
  /** What that engine computes in. Default: f32. */
  readonly precision?: string;
}

/** The options as the flags that gave them. */
function flagsOf({ level }: SuiteContext, options: ModelOptions): Flags {
  const { tokens, promptLength, generate, layers, input, weightFormat } = options;
  return {
    tokens: tokens?.join(),
    'prompt-length': promptLength,
    generate,
    layers: layers?.join(),
    input,
    'w-type': weightFormat,
    level: level === 'full' && level,
  };
}

function noteGreedy(context: SuiteContext, model: Model, tokens: readonly number[]): void {
  context.notes.push({ kind: 'info', name: model.name, text: `greedy tokens: ${tokens.join(',')}` });
}

function noteInput(context: SuiteContext, plan: CheckPlan, checked: 'backends' | 'file'): void {
  const text = describeInput(plan, checked);
  if (text) context.notes.push({ kind: 'info', name: plan.model.name, text });
}

async function checkModel(
  context: SuiteContext,
  argument: string,
  order: number,
  options: ModelOptions,
): Promise<string[]> {
  const { generate = 0, layers, fill } = options;
  return withModel(argument, options, context.seed, async (model) => {
    const { prompt, input } = await startOf(model, options, context.seed);
    const greedy = generate > 0 ? (await runReference(model, prompt, generate, context)).greedy : undefined;
    if (greedy) noteGreedy(context, model, greedy);
    const plan = new CheckPlan(model, prompt, greedy ?? usualSteps(model, context.seed, prompt), layers, input);
    noteInput(context, plan, 'backends');
    return checkBackends(context, { plan, order, greedy, argument, fill, flags: flagsOf(context, options) });
  });
}

/** The layer check on the run's backends. It rejects at once if a model or a prompt is bad, before any backend is needed. */
export async function modelSuite(options: ModelOptions & { readonly models?: readonly string[] }): Promise<RunSuite> {
  const models = options.models?.length ? options.models : TINY_PRESETS;
  for (const argument of models) await withModel(argument, options, 0, (model) => startOf(model, options, 0));
  return async (context) => {
    const busy = new Set<string>();
    for (const [order, argument] of models.entries()) {
      if (!inShard(order, context.shard) || context.signal?.aborted) continue;
      for (const backend of await checkModel(context, argument, order, options)) busy.add(backend);
    }
    noteIdleKernels(context, 'models', busy);
  };
}

async function compareFile(
  context: SuiteContext,
  model: Model,
  file: StageFile,
  options: CompareOptions,
  precision: EnginePrecision,
): Promise<void> {
  const { prompt, input } = await startOfFile(file, model, options, context.seed);
  const continuation = await file.continuation(model);
  const judged = continuation.tokens.slice(0, input ? 0 : options.generate);
  promptFor(model, { tokens: prompt, generate: judged.length }, context.seed);
  const plan = new CheckPlan(model, prompt, judged.slice(0, -1), options.layers, input);
  noteInput(context, plan, 'file');
  const backend = basename(file.path);
  const source = new FileStages(backend, file, plan, { ...continuation, tokens: judged }, precision);
  const results = await checkFile(plan, source, context);

  const flags = { compare: file.path, precision: options.precision };
  const recorder = new Recorder(context, { suite: 'model', backend, model: options.model, flags });
  const repeat = recorder.repeat(flagsOf(context, options));
  publish(recorder, results, { model: model.name, repeat, order: [0, 0] });
  if (options.generate)
    noteGreedy(context, model, (await runReference(model, prompt, options.generate, context)).greedy);
  const notes = fileCoverage(file, plan, results);
  context.notes.push(...notes.map((note) => ({ ...note, backend })));
}

/** The layer check on the stages that another engine wrote. It needs no backend. */
export function compareSuite(options: CompareOptions): RunSuite {
  const precision = validName('precision', options.precision ?? 'f32', ENGINE_PRECISIONS);
  return (context) =>
    withModel(options.model, options, context.seed, (model) =>
      withStageFile(options.compare, (file) => compareFile(context, model, file, options, precision)),
    );
}
