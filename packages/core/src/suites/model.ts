import { basename } from 'node:path';
import { openSafetensors } from '@opdiff/checkpoints/safetensors/read';
import { checkFile } from '@opdiff/engine/check/check';
import { checkBackends } from '@opdiff/engine/check/check-backends';
import { ENGINE_PRECISIONS, type EnginePrecision } from '@opdiff/engine/check/engine-precision';
import { fileCoverage } from '@opdiff/engine/check/file-coverage';
import { FileStages } from '@opdiff/engine/check/file-stages';
import { CheckPlan, usualSteps } from '@opdiff/engine/check/plan';
import { publish } from '@opdiff/engine/check/publish';
import { runReference, STAGE_FILE_VERSION, StageFile, VERSION_KEY } from '@opdiff/engine/check/stage-file';
import type { Model } from '@opdiff/engine/model';
import { TOKEN_IDS } from '@opdiff/engine/model-net';
import { TINY_PRESETS } from '@opdiff/engine/presets/configs';
import { UsageError } from '@opdiff/harness/errors';
import { Recorder } from '@opdiff/harness/recorder';
import type { Flags } from '@opdiff/harness/shell';
import { validName } from '@opdiff/harness/suggest';
import { inShard, type SuiteContext } from '@opdiff/harness/suite';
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
  const { tokens, promptLength, generate, layers, weightFormat } = options;
  return {
    tokens: tokens?.join(),
    'prompt-length': promptLength,
    generate,
    layers: layers?.join(),
    'w-type': weightFormat,
    level: level === 'full' && level,
  };
}

function noteGreedy(context: SuiteContext, model: Model, tokens: readonly number[]): void {
  context.notes.push({ kind: 'info', name: model.name, text: `greedy tokens: ${tokens.join(',')}` });
}

async function checkModel(
  context: SuiteContext,
  argument: string,
  order: number,
  options: ModelOptions,
): Promise<string[]> {
  const { generate = 0, layers, fill } = options;
  return withModel(argument, options, context.seed, async (model) => {
    const prompt = promptFor(model, options, context.seed);
    if (generate > 0) context.progress?.(`${model.name}: greedy tokens of the reference`);
    const greedy = generate > 0 ? (await runReference(model, prompt, generate)).greedy : undefined;
    if (greedy) noteGreedy(context, model, greedy);
    const plan = new CheckPlan(model, prompt, greedy ?? usualSteps(model, context.seed, prompt), layers);
    return checkBackends(context, { plan, order, greedy, argument, fill, flags: flagsOf(context, options) });
  });
}

/** The layer check on the run's backends. It rejects at once if a model or a prompt is bad, before any backend is needed. */
export async function modelSuite(options: ModelOptions & { readonly models?: readonly string[] }): Promise<RunSuite> {
  const models = options.models?.length ? options.models : TINY_PRESETS;
  for (const argument of models) await withModel(argument, options, 0, async (model) => promptFor(model, options, 0));
  return async (context) => {
    const busy = new Set<string>();
    for (const [order, argument] of models.entries()) {
      if (!inShard(order, context.shard) || context.signal?.aborted) continue;
      for (const backend of await checkModel(context, argument, order, options)) busy.add(backend);
    }
    noteIdleKernels(context, 'models', busy);
  };
}

async function promptOfFile(file: StageFile, model: Model, options: ModelOptions, seed: number): Promise<number[]> {
  const written = await file.tokens(TOKEN_IDS, model);
  const given = options.tokens || options.promptLength ? promptFor(model, options, seed) : undefined;
  if (written && given && written.join() !== given.join()) {
    throw file.error(TOKEN_IDS, 'is not the prompt on the command line. Leave --tokens out, or give the same');
  }
  const tokens = written ?? given;
  if (tokens === undefined)
    throw file.error(TOKEN_IDS, 'is missing, so the prompt is unknown. Write it, or give --tokens');
  return promptFor(model, { ...options, tokens, promptLength: undefined }, seed);
}

async function compareFile(
  context: SuiteContext,
  model: Model,
  file: StageFile,
  options: CompareOptions,
  precision: EnginePrecision,
): Promise<void> {
  const prompt = await promptOfFile(file, model, options, context.seed);
  const continuation = await file.continuation(model);
  const judged = continuation.tokens.slice(0, options.generate);
  promptFor(model, { tokens: prompt, generate: judged.length }, context.seed);
  const plan = new CheckPlan(model, prompt, judged.slice(0, -1), options.layers);
  const backend = basename(file.path);
  const source = new FileStages(backend, file, plan, { ...continuation, tokens: judged }, precision);
  const results = await checkFile(plan, source, context);

  const flags = { compare: file.path, precision: options.precision };
  const recorder = new Recorder(context, { suite: 'model', backend, model: options.model, flags });
  const repeat = recorder.repeat(flagsOf(context, options));
  publish(recorder, results, { model: model.name, repeat, order: [0, 0] });
  if (options.generate) noteGreedy(context, model, (await runReference(model, prompt, options.generate)).greedy);
  const notes = fileCoverage(file, plan, results);
  context.notes.push(...notes.map((note) => ({ ...note, backend })));
}

/** The layer check on the stages that another engine wrote. It needs no backend. */
export function compareSuite(options: CompareOptions): RunSuite {
  const precision = validName('precision', options.precision ?? 'f32', ENGINE_PRECISIONS);
  return (context) =>
    withModel(options.model, options, context.seed, async (model) => {
      const source = await openSafetensors(options.compare);
      try {
        const version = source.metadata[VERSION_KEY] ?? STAGE_FILE_VERSION;
        if (version !== STAGE_FILE_VERSION) {
          throw new UsageError(`${options.compare} has stages of version ${version}. Update opdiff to read it`);
        }
        await compareFile(context, model, new StageFile(options.compare, source), options, precision);
      } finally {
        await source.close();
      }
    });
}
