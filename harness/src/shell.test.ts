import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { shellCommand } from './shell.ts';

test('a shell reads back every word as it was', () => {
  const words = [
    'plain',
    'my kernels.ts',
    "it's",
    '$(echo no)',
    '`echo no`; *',
    '',
    '~',
    'a\nb',
    'matvec:rows=1,cols=65',
  ];
  const printed = execFileSync('sh', ['-c', shellCommand(['printf', '%s\\0', ...words])], { encoding: 'utf8' });
  expect(printed.split('\0').slice(0, -1)).toEqual(words);
});

test('a case id needs no quotes', () => {
  expect(shellCommand(['--case', 'rms_norm:rows=1,eps=1e-7'])).toBe('--case rms_norm:rows=1,eps=1e-7');
});
