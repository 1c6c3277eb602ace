import { UsageError, visible } from '@opdiff/core/commands/front';
import type { BenchOptions } from '@opdiff/core/suites/bench';
import type { Command } from 'commander';
import { addBackendOptions, type SuiteFlags } from '../options.ts';
import { byteCount, milliseconds, oneOf, repeatable, seed, wholeNumber } from '../parsers.ts';
import { textStream } from '../stdout.ts';
import { collectReport } from '../suite-command.ts';
import { terminalOf } from '../terminal.ts';

const MAX_TOKENS = 2 ** 20;
const HELP = `
Each kernel's result is judged first, and a wrong kernel is not timed. Slow or wrong kernels do not change the exit status.`;

interface BenchFlags
  extends SuiteFlags,
    Pick<BenchOptions, 'model' | 'from' | 'promptLength' | 'generate' | 'maxBytes'> {
  readonly compare?: string;
  readonly case?: readonly string[];
  readonly wType?: string;
  readonly workingSet?: number;
}

function checkCombination({ model, from, wType, promptLength, generate, fill }: BenchFlags): void {
  if (from !== undefined) {
    const rival = Object.entries({ model, generate, fill }).find(([, value]) => value !== undefined)?.[0];
    if (rival === undefined) return;
    throw new UsageError(`--from times a model's calls one by one, and --${rival} is for a whole model: leave one out`);
  }
  const modelFlags = { 'w-type': wType, 'prompt-length': promptLength, generate };
  const stray = Object.entries(modelFlags).find(([, value]) => value !== undefined)?.[0];
  if (stray !== undefined && model === undefined) {
    throw new UsageError(`--${stray} is for a model: add --model with a checkpoint or a preset`);
  }
}

async function run(ops: readonly string[], flags: BenchFlags): Promise<void> {
  checkCombination(flags);
  const { benchReport, benchStatus, benchSuite, readBench, renderBench, writeBench } = await import(
    '@opdiff/core/suites/bench'
  );
  const { json, compare } = flags;
  const options = { ...flags, ops, cases: flags.case, weightFormat: flags.wType, workingSetBytes: flags.workingSet };
  const earlier = compare === undefined ? undefined : await readBench(compare);
  const collector = { results: [], copyRates: new Map() };
  // The baseline is not listed as an input: --json may update it.
  const files = { json: undefined, figures: json, models: [flags.model, flags.from] };
  const finished = await collectReport({ ...flags, ...files }, async (backends) =>
    benchSuite({ ...options, ...(await backends.knownOps()) }, collector),
  );
  const report = benchReport(finished, collector, earlier);
  const out = textStream(flags);
  out.write(renderBench(report, earlier, terminalOf(out)));
  const unwritten = json === undefined ? undefined : await writeBench(report, json, compare);
  if (unwritten !== undefined) console.error(visible(unwritten));
  process.exitCode = benchStatus(report);
}

export function register(program: Command): void {
  const command = program
    .command('bench')
    .description("time kernels at real models' shapes, and a model's decode and prefill")
    .argument('[op...]', 'the ops to time (default: all, or none with --model)')
    .option('--case <id>', 'time this case, such as matvec:rows=4096,cols=4096; repeatable', repeatable)
    .option('--from <model>', 'time each call that a checkpoint or a preset makes, and list those not covered')
    .option('--level <level>', '"default", or "full" for large shapes as well', oneOf('level', ['default', 'full']))
    .option('--model <model>', 'time decode and prefill of a Hugging Face folder, a GGUF file or a preset')
    .option('--w-type <format>', "the format of a preset's matrices, such as bf16 or q4_k_m (default: f32)")
    .option('--prompt-length <n>', "the prompt's tokens (default: 850, or 35 with --from)", wholeNumber(1, MAX_TOKENS))
    .option('--generate <n>', 'the greedy tokens after it (default: 128)', wholeNumber(1, MAX_TOKENS))
    .option('--fill', "take a model's ops that a backend lacks from the built-in one of its kind")
    .option('--working-set <size>', 'the memory that calls rotate over (default: 256M on a GPU, else 64M)', byteCount)
    .option('--json <file>', 'write the figures as JSON')
    .option('--compare <file>', 'compare with the figures of an earlier --json')
    .addHelpText('after', HELP);
  addBackendOptions(command)
    .option('--seed <n>', 'the seed of all inputs, or "random" (default: 0)', seed)
    .option('--timeout <ms>', 'the time for judging one case, and for loading or timing a model', milliseconds)
    .option('--max-bytes <size>', 'the limit on the operands of one case, such as 32G', byteCount)
    .action(run);
}
