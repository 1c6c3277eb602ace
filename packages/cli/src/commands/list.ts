import type { Command } from 'commander';
import { addOwnOpOptions, type OwnOpFlags } from '../options.ts';

async function list(ops: readonly string[], flags: OwnOpFlags & { readonly all?: boolean }): Promise<void> {
  const { describeOps, opIndex, opsPage } = await import('@opdiff/core/commands/op-docs');
  const specs = await (await import('@opdiff/core/load/project')).projectOps(flags);
  if (ops.length > 0) process.stdout.write(describeOps(specs, ops));
  else process.stdout.write(flags.all ? opsPage(specs) : opIndex(specs));
}

export function register(program: Command): void {
  const command = program
    .command('list')
    .description('list the ops, or describe some: formula, operands, params, bound and known faults')
    .argument('[op...]', 'the ops to describe')
    .option('--all', 'describe every op');
  addOwnOpOptions(command).action(list);
}
