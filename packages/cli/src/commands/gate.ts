import type { Command } from 'commander';
import { addGatingOptions, addSanitizeOptions, addSuiteOptions } from '../options.ts';
import { oneOf, repeatable } from '../parsers.ts';

function addSuite(text: string, earlier?: readonly string[]): string[] {
  return repeatable(oneOf('suite', ['op', 'model', 'contract'])(text), earlier);
}

export function register(program: Command): void {
  const command = program
    .command('gate')
    .description('run ops, models and contracts as the config says, and fail only on what has got worse')
    .argument('[op...]', 'run only these ops')
    .option('--suite <suite>', 'run only op, model or contract; repeatable', addSuite)
    .option('--kernel <name>', 'run only the kernel of this name')
    .option('--checkpoint <path>', 'a checkpoint or preset, for models and contracts; repeatable', repeatable)
    .option('--fill', 'in models and contracts, take the ops that a backend lacks from the built-in one');
  addSuiteOptions(addGatingOptions(addSanitizeOptions(command))).action(async (ops, flags) =>
    (await import('../gating.ts')).runGate(ops, flags),
  );
}
