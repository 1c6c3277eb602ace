import type { Command } from 'commander';

async function init(kind: string): Promise<void> {
  const { writeTemplate } = await import('@opdiff/core/commands/init');
  const { files, command } = await writeTemplate(kind);
  const lines = [
    ...files.map((file) => `wrote ${file}`),
    '',
    `Check it${kind === 'python' ? ' (it needs numpy)' : ''}:`,
    `  ${command}`,
    'Or run its test:',
    '  npm install --save-dev vitest',
    '  npx vitest run',
  ];
  process.stdout.write(`${lines.join('\n')}\n`);
}

export function register(program: Command): void {
  program
    .command('init')
    .description('write a working backend and its test into this folder; overwrites nothing')
    .argument('[kind]', 'host, wgsl, webgl or python', 'host')
    .action(init);
}
