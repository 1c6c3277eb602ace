import type { ProjectOptions } from '@opdiff/core/load/project';
import type { Command } from 'commander';
import { addOwnOpOptions } from '../options.ts';

async function list(ops: readonly string[], flags: ProjectOptions & { readonly all?: boolean }): Promise<void> {
  const { listOps } = await import('@opdiff/core/commands/op-docs');
  process.stdout.write(await listOps(ops, flags, flags.all));
}

export function register(program: Command): void {
  const command = program
    .command('list')
    .description('list the ops, or describe some: formula, operands, params, bound and known faults')
    .argument('[op...]', 'the ops to describe')
    .option('--all', 'describe every op');
  addOwnOpOptions(command).action(list);
}
