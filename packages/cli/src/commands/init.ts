import type { Command } from 'commander';

async function init(kind: string): Promise<void> {
  const { writeTemplate } = await import('@opdiff/core/commands/init');
  process.stdout.write(await writeTemplate(kind));
}

export function register(program: Command): void {
  program
    .command('init')
    .description('write a working backend and its test into this folder; overwrites nothing')
    .argument('[kind]', 'host, wgsl, webgl, python, torch or rust', 'host')
    .action(init);
}
