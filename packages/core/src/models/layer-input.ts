/** The meaning of `--input`: what the layers of `--layers` start from. */
import { openSafetensors } from '@opdiff/checkpoints/safetensors/read';
import { holdsInput, seededInput, suppliedInput } from '@opdiff/engine/check/layer-input';
import type { LayerInput } from '@opdiff/engine/check/plan';
import { STAGE_FILE_VERSION, StageFile, VERSION_KEY } from '@opdiff/engine/check/stage-file';
import type { Model } from '@opdiff/engine/model';
import { TOKEN_IDS } from '@opdiff/engine/model-net';
import { UsageError } from '@opdiff/harness/errors';
import { type ModelOptions, promptFor } from './options.ts';

/** Past this many bytes of weights, the reference takes hours to reach one layer, so it does that only if asked. */
const MAX_BYTES_RUN_UNASKED = 2 ** 36;

export interface Start {
  readonly prompt: number[];
  /** Without it, the whole model runs from the tokens. */
  readonly input?: LayerInput;
}

export async function withStageFile<T>(path: string, use: (file: StageFile) => Promise<T>): Promise<T> {
  const source = await openSafetensors(path);
  try {
    const version = source.metadata[VERSION_KEY] ?? STAGE_FILE_VERSION;
    if (version !== STAGE_FILE_VERSION) {
      throw new UsageError(`${path} has stages of version ${version}. Update opdiff to read it`);
    }
    return await use(new StageFile(path, source));
  } finally {
    await source.close();
  }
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

/** The layers that run without the others, if any do. */
function layersAlone(model: Model, { input, layers, generate }: ModelOptions): readonly number[] | undefined {
  if (input === undefined) return model.weightBytes > MAX_BYTES_RUN_UNASKED && !generate ? layers : undefined;
  if (input === 'tokens') return undefined;
  if (layers === undefined) throw new UsageError('--input says what some layers start from: name them with --layers');
  if (generate) throw new UsageError('--generate needs the whole model: leave it out, or leave --input out');
  return layers;
}

/** For a check of backends. */
export async function startOf(model: Model, options: ModelOptions, seed: number): Promise<Start> {
  const { input = 'seeded' } = options;
  const layers = layersAlone(model, options);
  if (layers === undefined || input === 'seeded') {
    return { prompt: promptFor(model, options, seed), input: layers && seededInput(model, seed) };
  }
  return withStageFile(input, async (file) => {
    const prompt = await promptOfFile(file, model, options, seed);
    return { prompt, input: await suppliedInput(file, model, layers, prompt.length) };
  });
}

/** For a check of the stages in `file`. */
export async function startOfFile(file: StageFile, model: Model, options: ModelOptions, seed: number): Promise<Start> {
  const { input } = options;
  if (input === 'seeded') {
    throw new UsageError(`the engine of ${file.path} did not start from opdiff's seed: give that file to --input too`);
  }
  const prompt = await promptOfFile(file, model, options, seed);
  const layers = layersAlone(model, options);
  if (layers === undefined) return { prompt };
  if (input !== undefined) return startOf(model, { ...options, tokens: prompt, promptLength: undefined }, seed);
  if (!holdsInput(file, model, layers, prompt.length)) return { prompt };
  return { prompt, input: await suppliedInput(file, model, layers, prompt.length) };
}
