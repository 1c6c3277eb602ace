import { spawnSync } from 'node:child_process';
import { beforeEach, expect, test, vi } from 'vitest';
import { killTree } from './process-group.ts';

vi.mock('node:child_process');
beforeEach(() => vi.clearAllMocks());

test('on Windows a running child is ended with its whole tree', () => {
  killTree({ pid: 4242, exitCode: null, signalCode: null }, 'win32');
  expect(spawnSync).toHaveBeenCalledExactlyOnceWith('taskkill', ['/pid', '4242', '/t', '/f'], expect.anything());
});

test.each([
  { pid: 4242, exitCode: 0, signalCode: null },
  { pid: 4242, exitCode: null, signalCode: 'SIGKILL' },
  { pid: undefined, exitCode: null, signalCode: null },
] as const)("but not %j, whose id may be another program's", (child) => {
  killTree(child, 'win32');
  expect(spawnSync).not.toHaveBeenCalled();
});
