import type { Command } from 'commander';
import { addOwnOpOptions, type OwnOpFlags } from '../options.ts';
import { seed as parseSeed, seedOf, wholeNumber } from '../parsers.ts';
import { textStream } from '../stdout.ts';
import { StatusLine, terminalOf } from '../terminal.ts';

interface MutantFlags extends OwnOpFlags {
  readonly seed?: number | 'random';
  readonly seeds?: number;
  readonly json?: string;
}

async function mutants(ops: readonly string[], flags: MutantFlags): Promise<void> {
  const { isClean, renderScorecard, runMutants } = await import('@opdiff/core/suites/mutants');
  const known = await (await import('@opdiff/core/load/project')).projectOps(flags);
  const status = new StatusLine();
  const seed = seedOf(flags.seed);
  const progress = (label: string): void => status.show(label);
  const options = { known, ops, seed, seeds: flags.seeds ?? 1, json: flags.json, progress };
  const scorecard = await runMutants(options).finally(() => status.clear());
  const out = textStream(flags);
  out.write(renderScorecard(scorecard, terminalOf(out)));
  process.exitCode = isClean(scorecard) ? 0 : 1;
}

export function register(program: Command): void {
  const command = program
    .command('mutants')
    .description('test opdiff itself: it must catch simulated wrong kernels, and pass right ones')
    .argument('[op...]', 'the ops to score (default: all)')
    .option('--seed <n>', 'the seed of all inputs, or "random" (default: 0)', parseSeed)
    .option('--seeds <n>', 'run the right kernels on this many seeds, from --seed up (default: 1)', wholeNumber(1))
    .option('--json <file>', 'write the scores as JSON');
  addOwnOpOptions(command).action(mutants);
}
