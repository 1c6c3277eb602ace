import { UsageError } from '@opdiff/core/commands/front';
import type { ModelOptions } from '@opdiff/core/models/options';
import { type Command, InvalidArgumentError } from 'commander';
import { addSuiteOptions, type SuiteFlags } from '../options.ts';
import { wholeNumber } from '../parsers.ts';
import { textStream } from '../stdout.ts';
import { runSuiteCommand } from '../suite-command.ts';
import { clearStatus, showStatus } from '../terminal.ts';

const MAX_TOKENS = 2 ** 20;
const HELP = `
Presets:
  lfm2-tiny, qwen3-tiny, qwen3.5-tiny, deepseek-v4-tiny     (the default: all four)
  llama-tiny, llama2-tiny, qwen2-tiny, qwen3-yarn-tiny
  qwen3-moe-tiny, qwen3.5-moe-tiny, lfm2-moe-tiny
  lfm2-350m, qwen3-0.6b, qwen3.5-0.8b, deepseek-v4-flash    (real dimensions, seeded weights)`;

interface ModelFlags extends SuiteFlags, Omit<ModelOptions, 'weightFormat'> {
  readonly wType?: string;
  readonly compare?: string;
  readonly precision?: string;
}

/** `1,2,3`, also as a tokenizer prints it: `[1, 2, 3]`. */
function numberList(text: string): number[] {
  const items = text
    .replace(/^\s*\[(.*)\]\s*$/s, '$1')
    .trim()
    .split(/\s*,\s*|\s+/);
  if (items.every((item) => /^-?\d{1,15}$/.test(item))) return items.map(Number);
  throw new InvalidArgumentError('Give whole numbers with commas between, such as 1,2,3.');
}

function layerList(text: string): number[] {
  return [...new Set(numberList(text))].sort((a, b) => a - b);
}

function checkCombination(model: string | undefined, flags: ModelFlags): void {
  const { save, dump, compare, precision, backend, seed, input = 'tokens' } = flags;
  const needsModel = Object.entries({ save, dump, compare }).find(([, value]) => value !== undefined)?.[0];
  if (needsModel && model === undefined)
    throw new UsageError(`--${needsModel} needs one model: name a checkpoint or a preset`);
  if (needsModel && seed === 'random')
    throw new UsageError(`--${needsModel} needs a seed that can be given again, not "random"`);
  if (compare !== undefined && backend)
    throw new UsageError('--compare judges a file, not a backend: leave --backend out');
  if (compare !== undefined && dump !== undefined) throw new UsageError('give either --dump or --compare, not both');
  if (dump !== undefined && input !== 'tokens')
    throw new UsageError('--dump runs the whole model from the tokens: leave --input out');
  if (precision !== undefined && compare === undefined) {
    throw new UsageError('--precision is for --compare. A backend declares its own, with `precision` in its module');
  }
}

async function writeFiles(model: string, options: ModelOptions, flags: ModelFlags): Promise<void> {
  const { save, dump, seed } = flags;
  const print = (line: string): unknown => textStream(flags).write(`${line}\n`);
  const seedNumber = Number(seed ?? 0);
  if (save !== undefined) {
    const { savePreset } = await import('@opdiff/core/models/open');
    const { weightFormat, layers } = options;
    print(`saved ${model} as ${await savePreset({ model, weightFormat, layers, seed: seedNumber }, save)}`);
  }
  if (dump !== undefined) {
    const { dumpModel } = await import('@opdiff/core/models/dump');
    const { tensors, greedy } = await dumpModel(model, dump, options, seedNumber, showStatus).finally(clearStatus);
    if (greedy.length > 0) print(`greedy tokens: ${greedy.join(',')}`);
    print(`wrote ${tensors} tensors of the reference to ${dump}`);
  }
}

async function run(model: string | undefined, flags: ModelFlags): Promise<void> {
  checkCombination(model, flags);
  const { tokens, promptLength, generate, layers, input, wType, fill, save, dump, compare, precision } = flags;
  const options = { tokens, promptLength, generate, layers, input, fill, weightFormat: wType };
  const settings = { ...flags, models: [model], inputs: [compare, input] };
  if (model !== undefined && (save ?? dump) !== undefined) {
    await (await import('@opdiff/core/commands/reporting')).checkFiles(settings);
    await writeFiles(model, options, flags);
  }
  if (model !== undefined && compare !== undefined) {
    await runSuiteCommand({ ...settings, backend: [] }, async () =>
      (await import('@opdiff/core/suites/model')).compareSuite({ ...options, model, compare, precision }),
    );
    return;
  }
  if ((save ?? dump) !== undefined && flags.backend === undefined) return;
  await runSuiteCommand(settings, async () =>
    (await import('@opdiff/core/suites/model')).modelSuite({ ...options, models: model === undefined ? [] : [model] }),
  );
}

export function register(program: Command): void {
  const command = program
    .command('model')
    .description('check layers and whole models, and name the first stage that diverges')
    .argument('[model]', 'a Hugging Face folder, a GGUF file or a preset (default: the tiny presets)')
    .option('--tokens <ids>', 'the prompt, such as 1,2,3 (default: seeded tokens)', numberList)
    .option('--prompt-length <n>', 'the number of seeded tokens', wholeNumber(1, MAX_TOKENS))
    .option('--generate <n>', 'go on for n greedy tokens', wholeNumber(0, MAX_TOKENS))
    .option('--layers <numbers>', 'check only these layers, such as 0,3', layerList)
    .option(
      '--input <source>',
      'what those layers start from: tokens, or without the rest of the model, seeded or a file of stages',
    )
    .option('--w-type <format>', "the format of a preset's matrices, such as bf16, q8_0 or q4_k_m (default: f32)")
    .option('--fill', 'take the ops that a backend lacks from the built-in one of its kind')
    .option('--save <folder>', 'write the preset as a checkpoint; with no --backend, do only that')
    .option('--dump <file>', "write the reference's stages as safetensors; with no --backend, do only that")
    .option('--compare <file>', 'judge the stages that another engine wrote, in place of a backend')
    .option(
      '--precision <type>',
      'what that engine computes in: f32, tf32, f16, bf16, q8, llama.cpp or deepseek (default: f32)',
    )
    .addHelpText('after', HELP);
  addSuiteOptions(command).action(run);
}
