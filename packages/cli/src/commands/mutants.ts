import type { ProjectOptions } from '@opdiff/core/load/project';
import type { Command } from 'commander';
import { addOwnOpOptions } from '../options.ts';
import { seed, seedOf, wholeNumber } from '../parsers.ts';
import { textStream } from '../stdout.ts';
import { clearStatus, showStatus, terminalOf } from '../terminal.ts';

interface MutantFlags extends ProjectOptions {
  readonly seed?: number | 'random';
  readonly seeds?: number;
  readonly json?: string;
}

async function mutants(ops: readonly string[], flags: MutantFlags): Promise<void> {
  const { isClean, renderScorecard, runMutants } = await import('@opdiff/core/suites/mutants');
  const options = { seed: seedOf(flags.seed), seeds: flags.seeds ?? 1, progress: showStatus };
  const scorecard = await runMutants(ops, flags, options).finally(clearStatus);
  const out = textStream(flags);
  out.write(renderScorecard(scorecard, terminalOf(out)));
  process.exitCode = isClean(scorecard) ? 0 : 1;
}

export function register(program: Command): void {
  const command = program
    .command('mutants')
    .description('test opdiff itself: it must catch simulated wrong kernels, and pass right ones')
    .argument('[op...]', 'the ops to score (default: all)')
    .option('--seed <n>', 'the seed of all inputs, or "random" (default: 0)', seed)
    .option('--seeds <n>', 'run the right kernels on this many seeds, from --seed up (default: 1)', wholeNumber(1))
    .option('--json <file>', 'write the scores as JSON');
  addOwnOpOptions(command).action(mutants);
}
