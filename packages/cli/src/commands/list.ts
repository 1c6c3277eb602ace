import type { Command } from 'commander';

async function list(ops: readonly string[], { all }: { readonly all?: boolean }): Promise<void> {
  const { describeOps, opIndex, opsPage } = await import('@opdiff/core/commands/op-docs');
  if (ops.length > 0) process.stdout.write(describeOps(ops));
  else process.stdout.write(all ? opsPage() : opIndex());
}

export function register(program: Command): void {
  program
    .command('list')
    .description('list the ops, or describe some: formula, operands, params, bound and known faults')
    .argument('[op...]', 'the ops to describe')
    .option('--all', 'describe every op')
    .action(list);
}
