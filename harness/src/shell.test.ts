import { execFileSync, spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { shellCommand } from './shell.ts';

const WORDS = [
  ...['plain', '--seed', '-t', '007', '1e3', '', 'a~', '--', '--a.b', '-a:b', '@scope/kernels', 'a\nb'],
  ...['matvec:rows=1,cols=65', 'my kernels.ts', '$(echo no)', '`echo no`; &', 'say "no"'],
  ...["it's", 'it’s; echo no', "C:\\Users\\O'Neil\\k.ts", '\\\\host\\my kernels\\'],
  ...[`exec:python3 'my client.py' "$HOME" {}`, "./it's $5!.ts"],
];

test('sh reads back every word as it was', () => {
  // PowerShell on Unix expands these two when a script forwards them, however they were quoted.
  const words = [...WORDS, '~', '*'];
  const printed = execFileSync('sh', ['-c', shellCommand(['printf', '%s\\0', ...words])], { encoding: 'utf8' });
  expect(printed.split('\0').slice(0, -1)).toEqual(words);
});

test("so does PowerShell, through a script that forwards its arguments as npm's do", ({ skip }) => {
  const shim = `function opdiff { & ${shellCommand([process.execPath])} -p 'JSON.stringify(process.argv.slice(1))' '--' $args }`;
  const script = `${shim}; ${shellCommand(['opdiff', ...WORDS])}`;
  const { error, stdout } = spawnSync('pwsh', ['-NoProfile', '-Command', script], { encoding: 'utf8' });
  if (error) skip('no pwsh on the PATH: install powershell from conda-forge');
  expect(JSON.parse(stdout)).toEqual(WORDS);
});

test('only what a shell would misread gets quotes', () => {
  const words = ['--backend', './a.ts', '--case', 'cast:count=5', '--case', 'rms_norm:rows=1,eps=1e-7', '@a', 'it’s'];
  expect(shellCommand(words)).toBe(
    `--backend ./a.ts --case cast:count=5 --case 'rms_norm:rows=1,eps=1e-7' '@a' "it’s"`,
  );
});
